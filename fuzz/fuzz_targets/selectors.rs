//! Label and field selectors parse or are refused.
#![no_main]

use berth_api::{FieldSelector, Labels, Selector};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = FieldSelector::parse("pods", text);
    if let Ok(selector) = text.parse::<Selector>() {
        selector.matches(&Labels::default());
    }
});
