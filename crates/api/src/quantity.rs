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
const MILLI: i128 = 1_000_000;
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

    /// How a quantity is stored and shown.
    pub fn canonical(value: &Value) -> Option<String> {
        let quantity = Self::of(value)?;
        let kept = value.as_str().map(str::trim).filter(|text| Spelling::of(text).is_some_and(|it| it.is_kept()));
        Some(kept.map_or_else(|| quantity.to_string(), str::to_owned))
    }

    /// Rounds each amount of a resource list up to a thousandth.
    pub fn round_list(amounts: &mut Value) {
        for amount in amounts.as_object_mut().into_iter().flat_map(|amounts| amounts.values_mut()) {
            if let Some(finer) = Self::of(amount).filter(|quantity| quantity.nanos % MILLI != 0) {
                *amount =
                    Self { nanos: divide_up(finer.nanos, MILLI).saturating_mul(MILLI), ..finer }.to_string().into();
            }
        }
    }

    /// Billionths: the exact amount.
    pub fn nanos(self) -> i128 {
        self.nanos
    }

    /// Thousandths, rounded up.
    pub fn millis(self) -> i64 {
        saturate(divide_up(self.nanos, MILLI))
    }

    /// Whole units, rounded up.
    pub fn units(self) -> i64 {
        saturate(divide_up(self.nanos, UNIT))
    }

    pub fn whole(units: i64) -> Self {
        Self { nanos: i128::from(units) * UNIT, notation: Notation::Decimal }
    }

    /// Keeps its notation, unless it is zero.
    pub fn plus(self, other: Self) -> Self {
        if self.nanos == 0 { other } else { Self { nanos: self.nanos.saturating_add(other.nanos), ..self } }
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(Self { nanos: other.nanos.saturating_neg(), ..other })
    }
}

fn saturate(number: i128) -> i64 {
    i64::try_from(number).unwrap_or(if number < 0 { i64::MIN } else { i64::MAX })
}

/// Rounds away from zero, so that a tiny request never becomes none.
fn divide_up(number: i128, divisor: i128) -> i128 {
    number / divisor + (number % divisor).signum()
}

/// A quantity as it was written.
struct Spelling<'a> {
    negative: bool,
    /// Without leading zeros.
    whole: &'a str,
    fraction: &'a str,
    notation: Notation,
    /// Of two in binary notation, else of ten.
    exponent: i64,
}

impl<'a> Spelling<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let digits = |text: &'a str| text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let (whole, rest) = digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), digits);
        let position = |table: &[&str]| table.iter().position(|known| *known == suffix).map(|index| index as i64);
        let (notation, exponent) = match (position(&DECIMAL), position(&BINARY)) {
            (Some(index), _) => (Notation::Decimal, index * 3 - 9),
            (_, Some(index)) => (Notation::Binary, index * 10),
            _ => (Notation::Exponent, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
        };
        let (negative, whole) = (text.starts_with('-'), whole.trim_start_matches('0'));
        (!text.is_empty()).then_some(Self { negative, whole, fraction, notation, exponent })
    }

    /// Kubernetes takes some spellings for canonical at a glance, such as `1.500` and `1E3`, and gives them back.
    fn is_kept(&self) -> bool {
        let length = (self.whole.len() + self.fraction.len()) as i64;
        if self.notation == Notation::Binary {
            let is_short = self.fraction.is_empty() && length + self.exponent * 3 / 10 < 15;
            return is_short && self.whole.parse::<u64>().is_ok_and(|number| number % 8 != 0);
        }
        let scale = self.exponent - self.fraction.len() as i64;
        let is_reduced = scale % 3 == 0 && ![self.whole, self.fraction].concat().ends_with("000");
        !self.whole.is_empty() && length <= 18 && scale >= -9 && is_reduced
    }

    fn nanos(&self) -> Option<i128> {
        let binary = self.notation == Notation::Binary;
        // Further digits only round the last of these up.
        let (fraction, beyond) = self.fraction.split_at(self.fraction.len().min(if binary { 15 } else { 24 }));
        let digits: i128 = format!("0{}{fraction}", self.whole).parse().ok()?;
        let digits = digits.checked_add(beyond.bytes().any(|digit| digit != b'0').into())?;
        let (factor, exponent) = if binary { (1 << self.exponent, 0) } else { (1, self.exponent) };
        let shift = exponent + 9 - fraction.len() as i64;
        let power = u32::try_from(shift.abs()).ok().and_then(|shift| 10_i128.checked_pow(shift));
        let nanos = digits.checked_mul(factor).and_then(|scaled| match shift {
            _ if scaled == 0 => Some(0),
            0.. => scaled.checked_mul(power?),
            _ => Some(divide_up(scaled, power.unwrap_or(i128::MAX))),
        });
        let nanos = if binary { nanos.unwrap_or(i128::MAX).min(i128::from(i64::MAX) * UNIT) } else { nanos? };
        Some(if self.negative { -nanos } else { nanos })
    }
}

impl FromStr for Quantity {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let spelling = Spelling::of(text).ok_or("must be a quantity such as 2, 500m, 128Mi or 1G")?;
        Ok(Self { nanos: spelling.nanos().ok_or("is too large a quantity")?, notation: spelling.notation })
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
            ("-1.", "-1."),
            ("0.0000000001", "1n"),
            ("1.500", "1.500"),
            ("1.50", "1500m"),
            ("1E3", "1E3"),
            ("1e19", "10e18"),
            ("+3Ki", "+3Ki"),
            ("+8Ki", "8Ki"),
            ("0.1Mi", "104857600m"),
            ("9Ei", "9223372036854775807"),
            ("Mi", "0"),
            ("1.234567890123456789012345678901234567890123", "1234567891n"),
        ];
        for (written, canonical) in cases {
            assert_eq!(Quantity::canonical(&written.into()).unwrap(), canonical);
        }
    }

    #[test]
    fn garbage_and_overflow_are_refused() {
        for text in ["", "1K", "1MB", "1.2.3", "1e", "--1", "1 Gi", "1e999"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
