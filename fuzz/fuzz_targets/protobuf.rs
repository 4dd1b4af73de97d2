//! A pod that is accepted can be encoded, and that encoding is accepted too.
#![no_main]

use berth_api::codec::protobuf;
use berth_api::schema;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let schema = schema::of_kind("v1", "Pod").unwrap();
    let _ = protobuf::decode(bytes, schema);
    let enveloped = [&protobuf::envelope_start("v1", "Pod", bytes.len()), bytes].concat();
    if let Ok(mut pod) = protobuf::decode(&enveloped, schema)
        && schema::conform(&mut pod, schema).is_ok()
    {
        protobuf::decode(&protobuf::encode(&pod, schema), schema).unwrap();
    }
});
