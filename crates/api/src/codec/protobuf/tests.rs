use serde_json::{Value, json};

use super::*;
use crate::JsonExt;
use crate::codec::wire::Writer;
use crate::schema::{self, Message};

fn pod_with_an_empty_dir() -> Vec<u8> {
    let new = Writer::default;
    let volume = new().with(1, "scratch").with(2, new().with(2, new().with(1, "Memory")));
    let pod = new().with(1, new().with(1, "web").with(11, new().with(1, "app").with(2, "shop")));
    let envelope = new().with(1, new().with(1, "v1").with(2, "Pod")).with(2, pod.with(2, new().with(1, volume)));
    [MAGIC, envelope.as_ref()].concat()
}

#[test]
fn inlined_structs_and_maps_are_read() {
    let pod = decode(&pod_with_an_empty_dir(), schema::of_kind("v1", "Pod").unwrap()).unwrap();
    assert_eq!(pod["metadata"], json!({"name": "web", "labels": {"app": "shop"}}));
    assert_eq!(pod["spec"]["volumes"], json!([{"name": "scratch", "emptyDir": {"medium": "Memory"}}]));
}

#[test]
fn damaged_bodies_give_an_object_or_an_error() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..5000 {
        let mut body = pod_with_an_empty_dir();
        let index = rng.usize(..body.len());
        body[index] = rng.u8(..);
        match decode(&body, schema::of_kind("v1", "Pod").unwrap()) {
            Ok(pod) => assert!(pod.is_object()),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 500);
}

fn random_message(message: &Message, depth: usize, rng: &mut fastrand::Rng) -> Value {
    let mut object = json!({});
    for field in message.fields().iter().filter(|field| !field.numbers.is_empty()) {
        if rng.usize(..depth * depth / 4 + 2) == 0 && depth < 8 {
            let value = if is_marker(field) { json!({}) } else { random(&field.shape, (message, field), depth, rng) };
            object.set(field.name, value);
        }
    }
    object
}

fn random(shape: &Shape, place: (&Message, &Field), depth: usize, rng: &mut fastrand::Rng) -> Value {
    let mut pick = |choices: Value| choices[rng.usize(..choices.items().len())].clone();
    match shape {
        Shape::String => pick(json!(["", "web", "né\n", "x".repeat(200)])),
        Shape::Bool => pick(json!([true, false])),
        Shape::Int32 => pick(json!([0, -1, 128, i32::MIN, i32::MAX])),
        Shape::Int64 => pick(json!([0, -1, i64::MIN, i64::MAX])),
        Shape::Double => pick(json!([0, -2.5, 10, 1e300])),
        Shape::Bytes => pick(json!(["", "AP8=", "aGVsbG8h"])),
        Shape::Time => pick(json!(["1970-01-01T00:00:00Z", "1950-06-01T10:00:00Z", "2031-12-31T23:59:59Z"])),
        Shape::MicroTime => pick(json!(["2031-12-31T23:59:59.000001Z", "1950-06-01T10:00:00.123456Z"])),
        Shape::Quantity => pick(json!(["0", "500m", "1Gi"])),
        Shape::IntOrString => pick(json!([0, -3, "", "25%"])),
        Shape::Json => pick(json!([{}, {"a": [1, null]}, "text", false])),
        Shape::Union => match (Union::of(place.1), rng.bool()) {
            (_, true) => random_message(place.0, depth + 1, rng),
            (Union::SchemaOrBool, _) => json!(rng.bool()),
            (Union::SchemaOrSchemas, _) => json!([random_message(place.0, depth + 1, rng)]),
            (Union::SchemaOrNames, _) => json!(["a", "b"]),
        },
        Shape::Message(message) => random_message(message.get(), depth + 1, rng),
        Shape::List(element) => (0..rng.usize(1..3)).map(|_| random(element, place, depth, rng)).collect(),
        Shape::Map(element) => ["", "key"].into_iter().map(|key| (key, random(element, place, depth, rng))).collect(),
    }
}

#[test]
fn every_message_survives_a_round_trip() {
    let mut rng = fastrand::Rng::with_seed(3);
    for message in schema::all().iter().flat_map(|message| [message; 5]) {
        let mut object = random_message(message, 0, &mut rng);
        if let Some((api_version, kind)) = message.kind {
            object.set("apiVersion", api_version);
            object.set("kind", kind);
        }
        assert_eq!(decode(&encode(&object, message), message).unwrap(), object, "{}", message.name);
    }
}

#[test]
fn fields_are_written_in_order_and_inlined_structs_once() {
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"labels": {"app": "shop"}, "name": "web"},
        "spec": {"volumes": [{"emptyDir": {"medium": "Memory"}, "name": "scratch"}]},
    });
    let expected = [&pod_with_an_empty_dir(), ENVELOPE_END].concat();
    assert_eq!(encode(&pod, schema::of_kind("v1", "Pod").unwrap()), expected);
}

/// `BERTH_WIRE_SAMPLES` names a folder of Kubernetes' own samples: pairs of `NAME.json` and `NAME.pb`.
#[test]
#[ignore = "needs BERTH_WIRE_SAMPLES"]
fn samples_match_in_both_directions() {
    let (mut matched, mut different) = (0, Vec::new());
    for entry in std::fs::read_dir(std::env::var("BERTH_WIRE_SAMPLES").unwrap()).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "pb") {
            continue;
        }
        let bytes = std::fs::read(&path).unwrap();
        let mut sample: Value = serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap()).unwrap();
        let Some(message) = schema::of_kind(sample["apiVersion"].text(), sample["kind"].text()) else {
            println!("not in the table: {}", path.display());
            continue;
        };
        let is_encoded_alike = encode(&sample, message) == bytes;
        let mut decoded = decode(&bytes, message).unwrap();
        // Not every sample value is legal, so both sides are conformed only as far as they can be.
        let _ = (schema::conform(&mut decoded, message), schema::conform(&mut sample, message));
        if is_encoded_alike && decoded == sample {
            matched += 1;
        } else {
            different.push(format!("{}: encoded alike: {is_encoded_alike}; decoded: {decoded}", path.display()));
        }
    }
    println!("{matched} samples match");
    assert!(matched > 0 && different.is_empty(), "{}", different.join("\n"));
}
