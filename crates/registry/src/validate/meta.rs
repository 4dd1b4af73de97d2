//! Metadata and label selectors.

use std::collections::BTreeSet;

use berth_api::{JsonExt, Propagation, check_label_key, check_label_value};
use serde_json::Value;

use super::{Field, Problems};

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

pub fn metadata(metadata: &Field, old: Option<&Value>, problems: &mut Problems) {
    labels_and_annotations(metadata, problems);
    for owner in metadata.each("ownerReferences") {
        let owner = metadata.child("ownerReferences", owner.value);
        problems.all_required(&owner, &["apiVersion", "kind", "name", "uid"]);
        if owner["apiVersion"].text().matches('/').count() > 1 || owner["apiVersion"].text().ends_with('/') {
            problems.invalid(&owner.at("apiVersion"), "must be a version, or a group and a version");
        }
        if owner["apiVersion"] == "v1" && owner["kind"] == "Event" {
            problems.invalid(&owner, "an Event cannot be an owner");
        }
    }
    let owners = metadata.at("ownerReferences");
    if owners.items().iter().filter(|owner| owner["controller"].flag()).count() > 1 {
        problems.invalid(&owners, "only one reference can have controller set to true");
    }
    finalizers(&metadata.at("finalizers"), old, problems);
}

/// Returns whether an owner was listed twice in the same words.
pub fn drop_repeated_owners(object: &mut Value) -> bool {
    let owners = object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
    let Some(owners) = owners.filter(|owners| owners.len() > 1) else { return false };
    let (listed, mut seen) = (owners.len(), BTreeSet::new());
    owners.retain(|owner| seen.insert(owner.to_string()));
    owners.len() < listed
}

/// The built-in kinds of these groups take no finalizer without a domain, apart from the standard ones.
pub fn qualified_finalizers(metadata: &Field, group: &str, problems: &mut Problems) {
    const GROUPS: [&str; 11] = [
        "",
        "apps",
        "autoscaling",
        "batch",
        "discovery.k8s.io",
        "flowcontrol.apiserver.k8s.io",
        "networking.k8s.io",
        "rbac.authorization.k8s.io",
        "resource.k8s.io",
        "scheduling.k8s.io",
        "storage.k8s.io",
    ];
    for name in metadata.each("finalizers").filter(|name| GROUPS.contains(&group) && !name.text().contains('/')) {
        if !["kubernetes", "orphan", "foregroundDeletion"].contains(&name.text()) {
            problems.invalid(&name, "must have a domain, as in example.com/hold");
        }
    }
}

fn finalizers(field: &Field, old: Option<&Value>, problems: &mut Problems) {
    let names: BTreeSet<_> = field.items().iter().map(JsonExt::text).collect();
    for (name, why) in names.iter().filter_map(|name| Some((name, check_label_key(name).err()?))) {
        problems.invalid_value(field, &(*name).into(), why);
    }
    if [Propagation::Foreground, Propagation::Orphan].iter().filter_map(|p| p.finalizer()).all(|f| names.contains(f)) {
        problems.invalid(field, "orphan and foregroundDeletion cannot both be set");
    }
    if let Some(old) = old.filter(|old| !old["deletionTimestamp"].is_null())
        && !names.is_subset(&old["finalizers"].items().iter().map(JsonExt::text).collect())
    {
        problems.forbidden(field, "no new finalizers can be added if the object is being deleted");
    }
}

pub fn labels_and_annotations(metadata: &Field, problems: &mut Problems) {
    label_map(&metadata.at("labels"), problems);
    let annotations = metadata.at("annotations");
    for (key, _) in annotations.entries() {
        if let Err(why) = check_label_key(&key.to_lowercase()) {
            problems.invalid_value(&annotations, &key.as_str().into(), why);
        }
    }
    let bytes = annotations.entries().map(|(key, value)| key.len() + value.text().len()).sum();
    problems.at_most_bytes(&annotations, bytes, MAX_ANNOTATION_BYTES);
}

pub fn label_map(labels: &Field, problems: &mut Problems) {
    for (key, value) in labels.entries() {
        if let Err(why) = check_label_key(key) {
            problems.invalid_value(labels, &key.as_str().into(), why);
        }
        if let Err(why) = check_label_value(value.text()) {
            problems.invalid_value(labels, value, why);
        }
    }
}

pub fn label_selector(selector: &Field, problems: &mut Problems) {
    label_map(&selector.at("matchLabels"), problems);
    for expression in selector.each("matchExpressions") {
        requirement(&expression, &["In", "NotIn", "Exists", "DoesNotExist"], problems);
        expression.each("values").for_each(|value| problems.text(&value, check_label_value));
    }
}

pub fn requirement(expression: &Field, operators: &[&str], problems: &mut Problems) {
    let (operator, values) = (expression.at("operator"), expression.at("values"));
    problems.text(&expression.at("key"), check_label_key);
    match (operator.text(), values.items().len()) {
        (word, _) if !operators.contains(&word) => {
            problems.invalid(&operator, format_args!("must be one of {}", operators.join(", ")));
        }
        ("In" | "NotIn", 0) => problems.missing(&values, "must be specified when operator is In or NotIn"),
        ("Exists" | "DoesNotExist", 1..) => {
            problems.forbidden(&values, "must be empty when operator is Exists or DoesNotExist")
        }
        ("Gt" | "Lt", count) if count != 1 => {
            problems.missing(&values, "must be a single value when operator is Gt or Lt")
        }
        _ => {}
    }
}
