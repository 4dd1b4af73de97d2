//! PodTemplate, and what all the kinds with a selector and a template share.

use berth_api::{JsonExt, Labels, Selector};
use serde::Deserialize;
use serde_json::Value;

use super::disabled::{self, Dropped};
use super::pod_defaults::{self, inside};
use crate::strategy::Strategy;
use crate::table::{Column, joined};
use crate::validate::{self, Field, Problems};

pub const CONTAINERS: Column = Column::wide("Containers", |it, _| of_containers(&it["spec"], "name"));
pub const IMAGES: Column = Column::wide("Images", |it, _| of_containers(&it["spec"], "image"));
pub const SELECTOR: Column = Column::wide("Selector", |it, _| or_none(selector_text(it)));

pub struct PodTemplate;

impl Strategy for PodTemplate {
    fn default(&self, object: &mut Value) {
        default(object);
    }

    fn drop_disabled(&self, object: &mut Value) -> Dropped {
        disabled::pod_spec(object, "/template/spec")
    }

    fn validate(&self, object: &Field, problems: &mut Problems) {
        validate::pod_template(&object.at("template"), &[], problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn is_new_generation(&self, new: &Value, old: &Value, _subresource: &str) -> bool {
        new["template"] != old["template"]
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const COLUMNS: &[Column] = &[
            Column::NAME,
            Column::new("Containers", |it, _| of_containers(it, "name")),
            Column::new("Images", |it, _| of_containers(it, "image")),
            Column::new("Pod Labels", |it, _| labels_text(&it["template"]["metadata"]["labels"])),
        ];
        COLUMNS
    }
}

/// `holder` has the field `template`.
pub fn default(holder: &mut Value) {
    inside(holder, "/template/spec", pod_defaults::pod_spec);
}

pub fn of_containers(holder: &Value, field: &str) -> Value {
    joined(&holder["template"]["spec"]["containers"], field)
}

pub fn labels_text(labels: &Value) -> Value {
    or_none(labels.entries().map(|(key, value)| format!("{key}={}", value.text())).collect::<Vec<_>>().join(","))
}

fn or_none(text: String) -> Value {
    if text.is_empty() { "<none>".into() } else { text.into() }
}

fn selector(workload: &Value) -> Option<Selector> {
    let selector = &workload["spec"]["selector"];
    if workload["kind"] == "ReplicationController" {
        Labels::deserialize(selector).ok().map(|labels| Selector::exactly(&labels))
    } else {
        Selector::deserialize(selector).ok()
    }
}

pub fn selector_text(workload: &Value) -> String {
    selector(workload).unwrap_or_default().to_string()
}

/// An absent selector selects nothing.
pub fn check_selected(workload: &Field, problems: &mut Problems) {
    let labels = workload.at("spec.template.metadata.labels");
    if !selector(workload).is_some_and(|it| it.matches(&Labels::deserialize(&*labels).unwrap_or_default())) {
        problems.invalid(&labels, "`selector` does not match template `labels`");
    }
}

/// The selector and template of a kind in the `apps` group.
pub fn check_long_running(workload: &Field, problems: &mut Problems) {
    let (selector, causes_before) = (workload.at("spec.selector"), problems.causes.len());
    validate::label_selector(&selector, problems);
    if problems.causes.len() > causes_before {
        return problems.invalid(&selector, "is not a valid label selector");
    }
    if problems.required(&selector) && selector.entries().next().is_none() {
        problems.invalid(&selector, "must not be empty");
    }
    check_selected(workload, problems);
    check_always_restarted(&workload.at("spec"), problems);
}

pub fn check_always_restarted(spec: &Field, problems: &mut Problems) {
    let template = spec.at("template");
    validate::pod_template(&template, spec["volumeClaimTemplates"].items(), problems);
    if matches!(template["spec"]["restartPolicy"].text(), "Never" | "OnFailure") {
        problems.one_of(&template.at("spec.restartPolicy"), &["Always"]);
    }
    problems.all_forbidden(&template, &["spec.activeDeadlineSeconds"], "is not for pods that are always restarted");
}

/// Advice on a spec is given when it is written, not again with each change to the metadata.
pub fn advise_once(workload: &Value, old: &Value, problems: &mut Problems) {
    if workload["spec"] == old["spec"] {
        problems.warnings.clear();
    }
}

/// No number in the status is negative, and each of `parts` is at most its whole.
pub fn check_counts(workload: &Field, old: &Value, parts: &[(&str, &str)], problems: &mut Problems) {
    let status = workload.at("status");
    status.entries().for_each(|(name, _)| problems.non_negative(&status.at(name)));
    for (part, whole) in parts.iter().filter(|(part, whole)| status[part].int() > status[whole].int().max(0)) {
        problems.invalid(&status.at(part), format_args!("cannot be greater than status.{whole}"));
    }
    if old["status"]["collisionCount"].as_i64() > status["collisionCount"].as_i64() {
        problems.invalid(&status.at("collisionCount"), "cannot be decremented");
    }
}
