//! The kinds of `resource.k8s.io`. They are stored and checked, and nothing allocates their devices.
//!
//! The fields of features that Kubernetes 1.34 leaves off are dropped, as it drops them.

pub mod claim;
mod requests;
pub mod slice;

use berth_api::{JsonExt, Time, check_subdomain};
use serde_json::Value;

use super::checks::*;
use crate::custom::Program;
use crate::strategy::Strategy;
use crate::validate::{Field, Problems};

/// The length of most lists.
const MAX_ITEMS: usize = 32;
const MAX_TEXT_BYTES: usize = 10 << 10;

pub struct DeviceClass;

impl Strategy for DeviceClass {
    fn prepare(&self, class: &mut Value, _old: Option<&Value>, _now: Time) {
        class["spec"].unset("extendedResourceName");
    }

    fn validate(&self, class: &Field, problems: &mut Problems) {
        selectors(&class.at("spec"), problems);
        bounded(&class.at("spec"), "config", MAX_ITEMS, problems).for_each(|it| configuration(&it, problems));
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }
}

/// Checks the length of a list, and gives its items.
fn bounded<'a>(
    parent: &Field<'a>,
    name: &str,
    limit: usize,
    problems: &mut Problems,
) -> impl Iterator<Item = Field<'a>> + use<'a> {
    let list = parent.at(name);
    if list.items().len() > limit {
        problems.add(&list, "FieldValueTooLong", format!("Too long: may have at most {limit} items"));
    }
    parent.each(name)
}

fn selectors(parent: &Field, problems: &mut Problems) {
    for selector in bounded(parent, "selectors", MAX_ITEMS, problems) {
        if problems.required(&selector.at("cel")) {
            let expression = selector.at("cel.expression");
            at_most_length(&expression, MAX_TEXT_BYTES, problems);
            // Only the syntax: selectors can use functions that admission rules lack.
            if let Err(why) = Program::parse(expression.text()) {
                problems.invalid(&expression, format_args!("compilation failed: {why}"));
            }
        }
    }
}

fn configuration(configuration: &Field, problems: &mut Problems) {
    let (opaque, parameters) = (configuration.at("opaque"), configuration.at("opaque.parameters"));
    if !problems.required(&opaque) {
        return;
    }
    driver_name(&opaque.at("driver"), problems);
    if problems.required(&parameters) && !parameters.is_object() {
        problems.invalid(&parameters, "must be a JSON object");
    }
    problems.at_most_bytes(&parameters, parameters.to_string().len(), MAX_TEXT_BYTES);
}

/// The name of an attribute or capacity: a C identifier, which may have a driver's domain before it.
fn attribute_name(name: &str) -> Syntax {
    let (domain, identifier) = name.split_once('/').map_or((None, name), |(domain, rest)| (Some(domain), rest));
    domain.map_or(Ok(()), |domain| check_subdomain(&domain.to_lowercase()))?;
    let fits = domain.is_none_or(|domain| domain.len() <= 63)
        && (1..=32).contains(&identifier.len())
        && !identifier.starts_with(|c: char| c.is_ascii_digit())
        && identifier.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    rule(fits, "must be at most 32 letters, digits and '_', after a domain of at most 63 characters")
}

fn pool_name(name: &Field, problems: &mut Problems) {
    at_most_length(name, 253, problems);
    problems.required_text(name, |name| name.split('/').try_for_each(check_subdomain));
}

fn drop_fields(parent: &mut Value, fields: &[&str]) {
    fields.iter().for_each(|field| drop(parent.unset(field)));
}
