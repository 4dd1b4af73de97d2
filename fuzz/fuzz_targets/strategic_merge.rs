//! The input is two JSON values: a pod and a patch. The patched pod is an object that can be checked.
#![no_main]

use berth_api::{Patch, schema};
use serde_json::{Deserializer, Value};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let schema = schema::of_kind("v1", "Pod").unwrap();
    let mut values = Deserializer::from_slice(bytes).into_iter::<Value>().map_while(Result::ok);
    if let (Some(mut pod), Some(patch)) = (values.next(), values.next())
        && Patch::Strategic(patch).apply(&mut pod, schema).is_ok()
    {
        assert!(pod.is_object());
        let _ = schema::conform(&mut pod, schema);
    }
});
