//! Amounts such as `100m` and `64Mi`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Exact to a billionth. It prints canonically, in the notation that it was written in.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

const UNIT: i128 = 1_000_000_000;
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Quantity {
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => text.trim().parse().ok(),
            Value::Number(number) => number.to_string().parse().ok(),
            _ => None,
        }
    }

    /// Thousandths, rounded up.
    pub fn millis(self) -> i64 {
        saturate(divide_up(self.nanos, 1_000_000))
    }

    /// Whole units, rounded up.
    pub fn units(self) -> i64 {
        saturate(divide_up(self.nanos, UNIT))
    }
}

fn saturate(number: i128) -> i64 {
    i64::try_from(number).unwrap_or(if number < 0 { i64::MIN } else { i64::MAX })
}

/// Rounds away from zero, so that a tiny request never becomes none.
fn divide_up(number: i128, divisor: i128) -> i128 {
    number / divisor + (number % divisor).signum()
}

impl FromStr for Quantity {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MALFORMED: &str = "must be a quantity such as 2, 500m, 128Mi or 1G";
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().map_err(|_| MALFORMED)?;
        let position = |table: &[&str]| table.iter().position(|known| *known == suffix).map(|index| index as i64);
        let (notation, factor, exponent) = match (position(&DECIMAL), position(&BINARY)) {
            (Some(index), _) => (Notation::Decimal, 1, index * 3 - 9),
            (_, Some(index)) => (Notation::Binary, 1 << (10 * index), 0),
            _ => {
                let exponent = suffix.strip_prefix(['e', 'E']).and_then(|digits| digits.parse::<i16>().ok());
                (Notation::Exponent, 1, exponent.ok_or(MALFORMED)?.into())
            }
        };
        let shift = exponent + 9 - fraction.len() as i64;
        let power = u32::try_from(shift.abs()).ok().and_then(|shift| 10_i128.checked_pow(shift));
        let nanos = digits.checked_mul(factor).and_then(|scaled| match shift {
            0.. => scaled.checked_mul(power?),
            _ => Some(divide_up(scaled, power.unwrap_or(i128::MAX))),
        });
        let nanos = nanos.ok_or("is too large a quantity")?;
        Ok(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, notation })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let binary = self.notation == Notation::Binary && self.nanos % UNIT == 0 && self.nanos.abs() >= 1024 * UNIT;
        let (mut number, base, suffixes) =
            if binary { (self.nanos / UNIT, 1024, &BINARY[..]) } else { (self.nanos, 1000, &DECIMAL[..]) };
        let mut steps = 0;
        while number % base == 0 && steps + 1 < suffixes.len() {
            (number, steps) = (number / base, steps + 1);
        }
        match (self.notation, steps as i32 * 3 - 9) {
            _ if number == 0 => f.write_str("0"),
            (Notation::Exponent, exponent) if exponent != 0 => write!(f, "{number}e{exponent}"),
            _ => write!(f, "{number}{}", suffixes[steps]),
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of(&Value::deserialize(deserializer)?).ok_or_else(|| serde::de::Error::custom("not a quantity"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_print_canonically() {
        let cases = [
            ("0.5", "500m"),
            ("1000m", "1"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("0.5Ki", "512"),
            ("2000", "2k"),
            ("12e6", "12e6"),
            ("0Gi", "0"),
            ("-1.", "-1"),
            ("0.0000000001", "1n"),
        ];
        for (written, canonical) in cases {
            assert_eq!(written.parse::<Quantity>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn garbage_and_overflow_are_refused() {
        for text in ["", "Mi", "1MB", "1.2.3", "1e", "--1", "1 Gi", "1e999", "99999999999999999999999999Ei"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
