//! The canonical spelling of a quantity stands for the same amount.
#![no_main]

use berth_api::Quantity;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(quantity) = text.parse::<Quantity>() {
        let again = quantity.to_string().parse::<Quantity>().ok();
        assert_eq!(again.map(Quantity::millis), Some(quantity.millis()));
    }
});
