//! The fields of a pod that the scheduler reads.

use berth_api::{JsonExt, check_label_key, check_label_value, check_name};

use super::meta::requirement;
use super::{Field, Problems, label_map, label_selector};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn check(spec: &Field, problems: &mut Problems) {
    label_map(&spec.at("nodeSelector"), problems);
    spec.each("tolerations").for_each(|each| toleration(&each, problems));
    spec.each("topologySpreadConstraints").for_each(|each| spread(&each, problems));
    spec.each("schedulingGates").for_each(|gate| problems.text(&gate.at("name"), check_label_key));
    problems.unique(spec.each("schedulingGates").map(|gate| gate.at("name")));
    if let Some(affinity) = spec.present("affinity.nodeAffinity") {
        if let Some(required) = affinity.present(REQUIRED) {
            problems.required(&required.at("nodeSelectorTerms"));
            required.each("nodeSelectorTerms").for_each(|term| node_term(&term, problems));
        }
        for preferred in affinity.each(PREFERRED) {
            problems.within(&preferred.at("weight"), 1..=100);
            node_term(&preferred.at("preference"), problems);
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

fn toleration(toleration: &Field, problems: &mut Problems) {
    let (operator, effect) = (toleration.at("operator"), toleration.at("effect"));
    problems.text(&toleration.at("key"), check_label_key);
    problems.text(&toleration.at("value"), check_label_value);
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
    if let Some(domains) =
        constraint.present("minDomains").filter(|_| constraint["whenUnsatisfiable"] != "DoNotSchedule")
    {
        problems.invalid(&domains, "can only be used when whenUnsatisfiable is DoNotSchedule");
    }
}

fn node_term(term: &Field, problems: &mut Problems) {
    for expression in term.each("matchExpressions") {
        requirement(&expression, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"], problems);
    }
    for expression in term.each("matchFields") {
        requirement(&expression, &["In", "NotIn"], problems);
        problems.one_of(&expression.at("key"), &["metadata.name"]);
    }
}

fn pod_term(term: &Field, problems: &mut Problems) {
    problems.required_text(&term.at("topologyKey"), check_label_key);
    label_selector(&term.at("labelSelector"), problems);
    label_selector(&term.at("namespaceSelector"), problems);
    term.each("namespaces").for_each(|namespace| problems.text(&namespace, check_name));
}
