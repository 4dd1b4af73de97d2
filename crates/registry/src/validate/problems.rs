//! The problems found so far, and the checks that every kind uses.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use berth_api::{Cause, JsonExt, Quantity};
use serde_json::Value;

use super::{Field, Syntax};

/// The checks pass an absent field, except those named `required`.
#[derive(Default)]
pub struct Problems {
    pub causes: Vec<Cause>,
    pub warnings: Vec<String>,
}

impl Problems {
    pub fn add(&mut self, field: &Field, reason: &'static str, message: String) {
        self.causes.push(Cause { reason, field: field.path.clone(), message });
    }

    pub fn warn(&mut self, field: &Field, message: impl Display) {
        self.warnings.push(format!("{}: {message}", field.path));
    }

    pub fn missing(&mut self, field: &Field, detail: &str) {
        let separator = if detail.is_empty() { "" } else { ": " };
        self.add(field, "FieldValueRequired", format!("Required value{separator}{detail}"));
    }

    pub fn invalid(&mut self, field: &Field, detail: impl Display) {
        self.invalid_value(field, field.value, detail);
    }

    pub fn invalid_value(&mut self, field: &Field, value: &Value, detail: impl Display) {
        self.add(field, "FieldValueInvalid", format!("Invalid value: {:.200}: {detail}", value.to_string()));
    }

    pub fn forbidden(&mut self, field: &Field, detail: impl Display) {
        self.add(field, "FieldValueForbidden", format!("Forbidden: {detail}"));
    }

    pub fn not_found(&mut self, field: &Field) {
        self.add(field, "FieldValueNotFound", format!("Not found: {}", field.value));
    }

    pub fn duplicate(&mut self, field: &Field) {
        self.add(field, "FieldValueDuplicate", format!("Duplicate value: {}", field.value));
    }

    pub fn at_most_items(&mut self, list: &Field, limit: usize) {
        if list.items().len() > limit {
            let message = format!("Too many: {}: must have at most {limit} items", list.items().len());
            self.add(list, "FieldValueTooMany", message);
        }
    }

    pub fn at_most_bytes(&mut self, field: &Field, bytes: usize, limit: usize) {
        if bytes > limit {
            self.add(field, "FieldValueTooLong", format!("Too long: may not be more than {limit} bytes"));
        }
    }

    /// Returns whether it is there.
    pub fn required(&mut self, field: &Field) -> bool {
        let present = !field.is_null() && field.value != "";
        if !present {
            self.missing(field, "");
        }
        present
    }

    pub fn all_required(&mut self, parent: &Field, names: &[&str]) {
        for name in names {
            self.required(&parent.at(name));
        }
    }

    pub fn all_forbidden(&mut self, parent: &Field, names: &[&str], detail: &str) {
        names.iter().filter_map(|name| parent.present(name)).for_each(|field| self.forbidden(&field, detail));
    }

    pub fn all_non_negative(&mut self, parent: &Field, names: &[&str]) {
        names.iter().filter_map(|name| parent.present(name)).for_each(|field| self.non_negative(&field));
    }

    pub fn required_one_of(&mut self, field: &Field, allowed: &[&str]) {
        if self.required(field) {
            self.one_of(field, allowed);
        }
    }

    pub fn text(&mut self, field: &Field, check: impl Fn(&str) -> Syntax) {
        if let Some(Err(why)) = field.as_str().map(check) {
            self.invalid(field, why);
        }
    }

    pub fn required_text(&mut self, field: &Field, check: impl Fn(&str) -> Syntax) {
        if self.required(field) {
            self.text(field, check);
        }
    }

    pub fn one_of(&mut self, field: &Field, allowed: &[&str]) {
        if field.as_str().is_some_and(|text| !allowed.contains(&text)) {
            let list = allowed.iter().map(|word| format!("{word:?}")).collect::<Vec<_>>().join(", ");
            let message = format!("Unsupported value: {}: supported values: {list}", field.value);
            self.add(field, "FieldValueNotSupported", message);
        }
    }

    pub fn within(&mut self, field: &Field, range: RangeInclusive<i64>) {
        match field.as_i64() {
            Some(number) if range.contains(&number) => {}
            Some(_) if *range.end() == i64::MAX => {
                self.invalid(field, format_args!("must be greater than or equal to {}", range.start()));
            }
            Some(_) => {
                self.invalid(field, format_args!("must be between {} and {}, inclusive", range.start(), range.end()))
            }
            None => {}
        }
    }

    pub fn non_negative(&mut self, field: &Field) {
        self.within(field, 0..=i64::MAX);
    }

    pub fn non_negative_quantities(&mut self, amounts: &Field) {
        for (_, amount) in
            amounts.each_entry().filter(|(_, amount)| Quantity::of(amount).is_some_and(|q| q.millis() < 0))
        {
            self.invalid(&amount, "must be greater than or equal to 0");
        }
    }

    pub fn count_or_percent(&mut self, field: &Field, max_percent: i64) {
        self.non_negative(field);
        match field.scaled(100, false) {
            _ if !field.is_string() => {}
            None => self.invalid(field, "must be a whole number or a percentage such as \"25%\""),
            Some(percent) if percent > max_percent => {
                self.invalid(field, format_args!("must not be greater than {max_percent}%"))
            }
            Some(_) => {}
        }
    }

    pub fn unique<'a>(&mut self, fields: impl IntoIterator<Item = Field<'a>>) {
        let mut seen = BTreeSet::new();
        for field in fields.into_iter().filter(|field| !field.is_null() && !seen.insert(field.value.text())) {
            self.duplicate(&field);
        }
    }

    pub fn immutable(&mut self, field: &Field, old: &Value) {
        if field.value != old {
            self.invalid(field, "field is immutable");
        }
    }

    /// Exactly one of `choices` must be set in `parent`. Returns the first that is.
    pub fn choice<'a, 'n>(
        &mut self,
        parent: &Field<'a>,
        choices: &[&'n str],
        what: &str,
    ) -> Option<(&'n str, Field<'a>)> {
        let mut chosen = choices.iter().filter_map(|name| Some((*name, parent.present(name)?)));
        let first = chosen.next();
        if first.is_none() {
            self.missing(parent, &format!("must specify a {what}"));
        }
        chosen.for_each(|(_, extra)| self.forbidden(&extra, format_args!("may not specify more than 1 {what}")));
        first
    }
}
