//! The input is a `FieldsV1` value, and then perhaps a pod to apply and to prune by it.
#![no_main]

use berth_api::schema::fields::{self, FieldSet, Type};
use serde_json::{Deserializer, Value};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut values = Deserializer::from_slice(bytes).into_iter::<Value>().map_while(Result::ok);
    let parse = |value| serde_json::from_value::<FieldSet>(value).ok()?.respelled();
    let Some(set) = values.next().and_then(parse) else { return };
    assert_eq!(parse(serde_json::to_value(&set).unwrap()).map(|again| again.paths(100)), Some(set.paths(100)));

    let typed = Type::Message(berth_api::schema::of_kind("v1", "Pod").unwrap());
    if let Some(pod) = values.next()
        && let Ok(owned) = fields::applied(&pod, typed)
    {
        let mut live = pod.clone();
        fields::merge(&mut live, &pod, typed);
        fields::prune(&mut live, &set, &owned, typed);
        assert!(fields::compare(&pod, &live, typed).removed.intersection(&owned).is_empty());
    }
});
