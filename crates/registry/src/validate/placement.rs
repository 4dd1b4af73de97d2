//! The fields of a pod that the scheduler reads.

use std::collections::BTreeSet;

use berth_api::{JsonExt, check_label_key, check_label_value, check_name, check_subdomain};
use serde_json::Value;

use super::meta::requirement;
use super::{Field, Problems, label_map, label_selector};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Bounds the search for duplicates, which is quadratic.
const MAX_COMPARED: usize = 100;

pub fn check(spec: &Field, problems: &mut Problems) {
    label_map(&spec.at("nodeSelector"), problems);
    spec.each("tolerations").for_each(|each| toleration(&each, problems));
    let constraints = spec["topologySpreadConstraints"].items();
    for (index, constraint) in spec.each("topologySpreadConstraints").enumerate() {
        spread(&constraint, problems);
        let is_twin =
            |other: &Value| ["topologyKey", "whenUnsatisfiable"].iter().all(|key| other[key] == constraint[key]);
        if constraints[index + 1..].iter().take(MAX_COMPARED).any(is_twin) {
            problems.duplicate(&constraint.child("{topologyKey, whenUnsatisfiable}", &constraint["topologyKey"]));
        }
    }
    let gates = || spec.each("schedulingGates").map(|gate| gate.holding(&gate.value["name"]));
    gates().for_each(|gate| problems.text(&gate, check_label_key));
    problems.unique(gates());
    if let Some(affinity) = spec.present("affinity.nodeAffinity") {
        affinity.present(REQUIRED).inspect(|required| node_selector(required, problems));
        for preferred in affinity.each(PREFERRED) {
            problems.within(&preferred.at("weight"), 1..=100);
            node_selector_term(&preferred.at("preference"), problems);
        }
    }
    for affinity in ["affinity.podAffinity", "affinity.podAntiAffinity"].iter().filter_map(|path| spec.present(path)) {
        affinity.each(REQUIRED).for_each(|term| pod_term(&term, problems));
        for preferred in affinity.each(PREFERRED) {
            problems.within(&preferred.at("weight"), 1..=100);
            pod_term(&preferred.at("podAffinityTerm"), problems);
        }
    }
}

pub fn toleration(toleration: &Field, problems: &mut Problems) {
    let (operator, effect) = (toleration.at("operator"), toleration.at("effect"));
    problems.text(&toleration.at("key"), check_label_key);
    if matches!(operator.text(), "" | "Equal") {
        problems.text(&operator.holding(&toleration["value"]), check_label_value);
    }
    problems.one_of(&operator, &["Equal", "Exists"]);
    problems.one_of(&effect, &["NoSchedule", "PreferNoSchedule", "NoExecute"]);
    match operator.text() {
        "Exists" if !toleration["value"].is_null() => {
            problems.invalid(&operator, "value must be empty when operator is Exists")
        }
        "" | "Equal" if toleration["key"].is_null() => problems.invalid(&operator, "must be Exists when key is empty"),
        _ => {}
    }
    if !toleration["tolerationSeconds"].is_null() && *effect != "NoExecute" {
        problems.invalid(&effect, "must be NoExecute when tolerationSeconds is set");
    }
}

fn spread(constraint: &Field, problems: &mut Problems) {
    problems.within(&constraint.at("maxSkew"), 1..=i64::MAX);
    problems.within(&constraint.at("minDomains"), 1..=i64::MAX);
    problems.required(&constraint.at("topologyKey"));
    problems.one_of(&constraint.at("whenUnsatisfiable"), &["DoNotSchedule", "ScheduleAnyway"]);
    problems.one_of(&constraint.at("nodeAffinityPolicy"), &["Honor", "Ignore"]);
    problems.one_of(&constraint.at("nodeTaintsPolicy"), &["Honor", "Ignore"]);
    label_selector(&constraint.at("labelSelector"), problems);
    label_keys(constraint, problems);
    if let Some(domains) =
        constraint.present("minDomains").filter(|_| constraint["whenUnsatisfiable"] != "DoNotSchedule")
    {
        problems.invalid(&domains, "can only be used when whenUnsatisfiable is DoNotSchedule");
    }
}

pub fn node_selector(selector: &Field, problems: &mut Problems) {
    problems.required(&selector.at("nodeSelectorTerms"));
    for term in selector.each("nodeSelectorTerms") {
        node_selector_term(&term, problems);
        let values = term.each("matchExpressions").flat_map(|expression| expression.each("values"));
        values.for_each(|value| problems.text(&value, check_label_value));
    }
}

pub fn node_selector_term(term: &Field, problems: &mut Problems) {
    for expression in term.each("matchExpressions") {
        requirement(&expression, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"], problems);
    }
    for expression in term.each("matchFields") {
        problems.one_of(&expression.at("operator"), &["In", "NotIn"]);
        if matches!(expression["operator"].text(), "In" | "NotIn") && expression["values"].items().len() != 1 {
            problems.missing(&expression.at("values"), "must be exactly one value");
        }
        problems.one_of(&expression.at("key"), &["metadata.name"]);
        if expression["key"] == "metadata.name" {
            expression.each("values").for_each(|name| problems.text(&name, check_subdomain));
        }
    }
}

fn pod_term(term: &Field, problems: &mut Problems) {
    problems.required_text(&term.at("topologyKey"), check_label_key);
    label_selector(&term.at("labelSelector"), problems);
    label_selector(&term.at("namespaceSelector"), problems);
    for namespace in term["namespaces"].items() {
        problems.text(&term.child("namespace", namespace), check_name);
    }
    label_keys(term, problems);
}

/// The keys whose values a pod adds to the selector of `term`.
fn label_keys(term: &Field, problems: &mut Problems) {
    let selector = &term["labelSelector"];
    for list in ["matchLabelKeys", "mismatchLabelKeys"] {
        if selector.is_null() {
            problems.all_forbidden(term, &[list], "must not be specified when labelSelector is not set");
        } else {
            term.each(list).for_each(|key| problems.text(&key, check_label_key));
        }
    }
    let mut seen: BTreeSet<_> = selector["matchLabels"].entries().map(|(key, _)| key.as_str()).collect();
    let keys = selector["matchExpressions"].items().iter().map(|expression| expression["key"].text());
    let repeated: BTreeSet<_> = keys.filter(|key| !seen.insert(key)).collect();
    let mismatched: BTreeSet<_> = term["mismatchLabelKeys"].items().iter().map(JsonExt::text).collect();
    for (index, key) in term.each("matchLabelKeys").enumerate() {
        if repeated.contains(key.text()) {
            let place = Field { value: key.value, path: format!("{}[{index}]", term.path) };
            problems.invalid(&place, "exists in both matchLabelKeys and labelSelector");
        }
        if mismatched.contains(key.text()) {
            problems.invalid(&key, "exists in both matchLabelKeys and mismatchLabelKeys");
        }
    }
}
