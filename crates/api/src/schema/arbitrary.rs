//! Seeded documents for property tests. Their few words make any two overlap.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Field, ListType, Message, Shape};

const WORDS: [&str; 4] = ["a", "b", "c", "d"];

/// Runs `check` with each of a fixed series of seeds, and says which one failed.
pub fn for_each_seed(count: u64, check: impl Fn(&mut Rng) + std::panic::RefUnwindSafe) {
    for seed in 0..count {
        assert!(std::panic::catch_unwind(|| check(&mut Rng::with_seed(seed))).is_ok(), "seed {seed} fails");
    }
}

pub fn pod_schema() -> &'static Message {
    super::of_kind("v1", "Pod").unwrap()
}

/// It has no nulls, nothing empty, and no two items of a list with the same key.
pub fn pod(rng: &mut Rng) -> Value {
    object(pod_schema(), rng)
}

fn object(message: &'static Message, rng: &mut Rng) -> Value {
    let fields = message.fields();
    let sure = rng.usize(..fields.len());
    let mut object = json!({});
    for (index, field) in fields.iter().enumerate() {
        let weight = if field.merges { 12 } else { 2 };
        if index == sure || field.required || rng.usize(..fields.len()) < weight {
            object[field.name] = of_field(field, rng);
        }
    }
    object
}

fn of_field(field: &'static Field, rng: &mut Rng) -> Value {
    let Shape::List(item) = &field.shape else { return of_shape(&field.shape, rng) };
    let keys = if let ListType::Keyed(keys) = field.list { keys.split(',').collect() } else { Vec::new() };
    let words = some_words(rng);
    let with_identity = |word: &str| match &**item {
        Shape::String => word.into(),
        shape => {
            let mut item = of_shape(shape, rng);
            keys.iter().chain(&field.merge_key).for_each(|key| item[*key] = word.into());
            item
        }
    };
    words.into_iter().map(with_identity).collect()
}

fn some_words(rng: &mut Rng) -> Vec<&'static str> {
    let mut words = WORDS.to_vec();
    rng.shuffle(&mut words);
    words.truncate(rng.usize(1..=3));
    words
}

fn of_shape(shape: &'static Shape, rng: &mut Rng) -> Value {
    match shape {
        Shape::Message(message) => object(message.get(), rng),
        Shape::Map(entry) => some_words(rng).into_iter().map(|word| (word, of_shape(entry, rng))).collect(),
        Shape::Bool => rng.bool().into(),
        Shape::Int32 | Shape::Int64 => rng.i64(1..3).into(),
        _ => WORDS[rng.usize(..2)].into(),
    }
}

/// Any JSON, whose strings and keys come from `words`.
pub fn junk(rng: &mut Rng, words: &[&str], depth: usize) -> Value {
    let word = |rng: &mut Rng| words[rng.usize(..words.len())];
    match rng.u8(if depth == 0 { 0..5 } else { 2..12 }) {
        0 => rng.bool().into(),
        1 => json!(f64::from(rng.i32(-9..9)) + 0.5),
        2 => Value::Null,
        3 => rng.i64(-2..700).into(),
        4 => word(rng).into(),
        5..8 => (0..rng.u8(..4)).map(|_| junk(rng, words, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (word(rng), junk(rng, words, depth - 1))).collect(),
    }
}
