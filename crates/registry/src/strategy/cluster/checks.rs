//! Checks and cells that several of these kinds share.

use std::fmt::Display;

use berth_api::{JsonExt, Quantity, check_label_key, check_name};
use serde_json::Value;

pub use crate::strategy::is_new;
use crate::table::Column;
pub use crate::validate::check_container_resource;
use crate::validate::syntax::check_driver_name;
pub use crate::validate::syntax::{Syntax, check_path_segment, check_port_name, rule};
use crate::validate::{Field, Problems};

pub const PROTOCOLS: &[&str] = &["SCTP", "TCP", "UDP"];
pub const CREATED_AT: Column =
    Column::new("Created At", |object, _| object["metadata"]["creationTimestamp"].clone()).declared_as("date");

/// Reports each field whose `identity` an earlier one had.
pub fn distinct<'a>(
    fields: impl IntoIterator<Item = Field<'a>>,
    identity: impl Fn(&Value) -> String,
    problems: &mut Problems,
) {
    let mut seen = std::collections::BTreeSet::new();
    fields.into_iter().filter(|field| !seen.insert(identity(field))).for_each(|field| problems.duplicate(&field));
}

pub fn at_most_length(field: &Field, limit: usize, problems: &mut Problems) {
    problems.at_most_bytes(field, field.text().len(), limit);
}

/// Unlike `Problems::text`, it reads an absent field as an empty one.
pub fn spelled(field: &Field, check: impl Fn(&str) -> Syntax, problems: &mut Problems) {
    if let Err(why) = check(field.text()) {
        problems.invalid_value(field, &field.text().into(), why);
    }
}

/// Unlike `Problems::one_of`, it reads an absent field as an empty one.
pub fn among(field: &Field, allowed: &[&str], problems: &mut Problems) {
    problems.one_of(&Field { value: &field.text().into(), path: field.path.clone() }, allowed);
}

/// These fields of `object` must be as they are in `old`.
pub fn frozen(object: &Field, old: &Value, paths: &[&str], problems: &mut Problems) {
    for path in paths {
        problems.immutable(&object.at(path), Field::root(old).at(path).value);
    }
}

/// Like `frozen`, where Kubernetes calls a change forbidden.
pub fn sealed(object: &Field, old: &Value, paths: &[&str], problems: &mut Problems) {
    for path in paths.iter().filter(|path| object.at(path).value != Field::root(old).at(path).value) {
        problems.forbidden(&object.at(path), "cannot be changed");
    }
}

/// Reports a field that is set although it may not be.
pub fn absent(field: &Field, why: impl Display, problems: &mut Problems) {
    if !field.is_null() {
        problems.forbidden(field, why);
    }
}

pub fn port_number(field: &Field, problems: &mut Problems) {
    problems.within(field, 1..=65535);
}

pub fn port_number_or_name(field: &Field, problems: &mut Problems) {
    port_number(field, problems);
    problems.text(field, check_port_name);
}

pub fn service_name(name: &str) -> Syntax {
    check_name(name)?;
    name.starts_with(|c: char| c.is_ascii_lowercase()).then_some(()).ok_or("must start with a letter")
}

/// The name of a storage or device driver.
pub fn driver_name(field: &Field, problems: &mut Problems) {
    problems.required_text(field, check_driver_name);
}

pub fn nanos(quantity: &Value) -> Option<i128> {
    Quantity::of(quantity).map(Quantity::nanos)
}

pub fn non_negative_amount(amount: &Field, problems: &mut Problems) {
    if nanos(amount).is_some_and(|nanos| nanos < 0) {
        problems.invalid(amount, "must be greater than or equal to 0");
    }
}

/// A resource that a vendor defines, which comes in whole units.
pub fn is_extended_resource(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.")
}

pub fn round_amounts(parent: &mut Value, lists: &[&str]) {
    for list in lists {
        parent.get_mut(list).map(Quantity::round_list);
    }
}

/// The conditions of kinds that use the standard form.
pub fn conditions(parent: &Field, problems: &mut Problems) {
    problems.unique(parent.each("conditions").map(|condition| condition.at("type")));
    for condition in parent.each("conditions") {
        spelled(&condition.at("type"), check_label_key, problems);
        among(&condition.at("status"), &["False", "True", "Unknown"], problems);
        problems.non_negative(&condition.at("observedGeneration"));
        problems.required(&condition.at("lastTransitionTime"));
        problems.required_text(&condition.at("reason"), |reason| {
            let fits = reason.starts_with(|c: char| c.is_ascii_alphabetic())
                && !reason.ends_with([',', ':'])
                && reason.chars().all(|c| c.is_ascii_alphanumeric() || "_,:".contains(c));
            rule(fits, "must be one word, such as MyReason")
        });
    }
}

pub fn texts(list: &Value) -> Vec<&str> {
    list.items().iter().map(JsonExt::text).collect()
}

/// A cell with the first `limit` of `items`, or `fallback` if there are none.
pub fn abridged(items: &[impl AsRef<str>], limit: usize, fallback: &str) -> Value {
    let shown = items.iter().take(limit).map(AsRef::as_ref).collect::<Vec<_>>().join(",");
    match items.len() {
        0 => fallback.into(),
        count if count > limit => format!("{shown} + {} more...", count - limit).into(),
        _ => shown.into(),
    }
}

pub fn listed(items: &[impl AsRef<str>], fallback: &str) -> Value {
    abridged(items, usize::MAX, fallback)
}
