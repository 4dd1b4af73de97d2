//! Whatever is read can be written as JSON and read again.
#![no_main]

use berth_api::codec::yaml;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for document in yaml::each_document(bytes).into_iter().flatten() {
        assert_eq!(yaml::body(document.to_string().as_bytes()), Ok((document, Vec::new())));
    }
});
