//! Seeded properties of field sets and of apply.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;
use crate::schema::arbitrary::{for_each_seed, junk, pod, pod_schema};

const SEEDS: u64 = 100;

fn typed() -> Type<'static> {
    Type::Message(pod_schema())
}

fn fields_of(object: &Value) -> FieldSet {
    applied(object, typed()).unwrap()
}

fn merged(live: &Value, over: &Value) -> Value {
    let mut result = live.clone();
    merge(&mut result, over, typed());
    result
}

fn members(set: &FieldSet) -> BTreeSet<String> {
    set.paths(usize::MAX).into_iter().collect()
}

#[test]
fn sets_obey_set_algebra_and_survive_their_stored_form() {
    for_each_seed(SEEDS, |rng| {
        let (a, b) = (fields_of(&pod(rng)), fields_of(&pod(rng)));
        let (mut union, mut difference) = (a.clone(), a.clone());
        union.add(b.clone());
        difference.subtract(&b);
        assert_eq!(members(&union), &members(&a) | &members(&b));
        assert_eq!(members(&difference), &members(&a) - &members(&b));
        assert_eq!(members(&a.intersection(&b)), &members(&a) & &members(&b));
        assert_eq!(serde_json::from_value::<FieldSet>(json!(union)).unwrap().respelled(), Some(union));
    });
}

#[test]
fn an_apply_sets_its_own_fields_and_no_others_and_a_second_changes_nothing() {
    for_each_seed(SEEDS, |rng| {
        let (live, intent) = (pod(rng), pod(rng));
        let result = merged(&live, &intent);
        assert_eq!(merged(&result, &intent), result);

        let lost = compare(&intent, &result, typed());
        assert!(lost.removed.is_empty() && lost.written.intersection(&fields_of(&intent)).is_empty());
        let mut changes = compare(&live, &result, typed());
        changes.written.subtract(&fields_of(&intent));
        assert!(changes.removed.is_empty() && changes.written.intersection(&fields_of(&live)).is_empty());
    });
}

#[test]
fn a_lone_manager_gets_just_what_it_last_applied() {
    for_each_seed(SEEDS, |rng| {
        let (first, second) = (pod(rng), pod(rng));
        let mut result = merged(&first, &second);
        prune(&mut result, &fields_of(&first), &fields_of(&second), typed());
        assert_eq!(result, second);
    });
}

#[test]
fn any_two_documents_compare_and_merge_without_a_schema() {
    for_each_seed(10 * SEEDS, |rng| {
        let [mut live, intent] = [(); 2].map(|()| json!({"spec": junk(rng, &["a", "b", ".", "f:a", ""], 4)}));
        let (forth, back) = (compare(&live, &intent, Type::Deduced), compare(&intent, &live, Type::Deduced));
        assert!(members(&forth.removed).is_subset(&members(&back.written)));
        merge(&mut live, &intent, Type::Deduced);
        assert!(compare(&intent, &live, Type::Deduced).removed.is_empty());
    });
}
