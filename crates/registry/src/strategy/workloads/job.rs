//! Job.

use berth_api::{JsonExt, Labels, Propagation, Selector, Time, check_name, find_condition};
use serde::Deserialize;
use serde_json::{Value, json};

use super::disabled::{self, Dropped};
use super::template::{self, CONTAINERS, IMAGES, SELECTOR};
use super::{advise_on_name, is_new, job_spec, job_status};
use crate::strategy::Strategy;
use crate::table::{Column, age};
use crate::validate::{self, Field, Problems};

const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";
/// Each with the field of the Job's metadata that is its value.
const GENERATED_LABELS: [(&str, &str); 4] =
    [(UID_LABEL, "uid"), ("batch.kubernetes.io/job-name", "name"), ("controller-uid", "uid"), ("job-name", "name")];
const FIXED: [&str; 6] =
    ["backoffLimitPerIndex", "completionMode", "managedBy", "podFailurePolicy", "selector", "successPolicy"];

const COLUMNS: &[Column] = &[
    Column::NAME,
    Column::new("Status", |job, _| summary(job).into()),
    Column::new("Completions", |job, _| {
        let (spec, succeeded) = (&job["spec"], job["status"]["succeeded"].int());
        match (spec["completions"].as_i64(), spec["parallelism"].int()) {
            (None, parallelism @ 2..) => format!("{succeeded}/1 of {parallelism}").into(),
            (completions, _) => format!("{succeeded}/{}", completions.unwrap_or(1)).into(),
        }
    }),
    Column::new("Duration", |job, now| match &job["status"]["startTime"] {
        Value::Null => "".into(),
        start => age(start, Time::of(&job["status"]["completionTime"]).unwrap_or(now)).into(),
    }),
    Column::AGE,
    CONTAINERS,
    IMAGES,
    SELECTOR,
];

pub struct Job;

impl Strategy for Job {
    fn default(&self, job: &mut Value) {
        let spec = &mut job["spec"];
        job_spec::default(spec);
        if spec.get("parallelism").is_none() {
            spec.or_set("completions", 1);
        }
        spec.or_set("parallelism", 1);
        spec.or_set("backoffLimit", if spec.get("backoffLimitPerIndex").is_some() { i32::MAX } else { 6 });
        spec.or_set("completionMode", "NonIndexed");
        spec.or_set("suspend", false);
        spec.or_set("manualSelector", false);
        let replaced = if spec.get("podFailurePolicy").is_some() { "Failed" } else { "TerminatingOrFailed" };
        spec.or_set("podReplacementPolicy", replaced);
    }

    fn drop_disabled(&self, job: &mut Value) -> Dropped {
        disabled::pod_spec(job, "/spec/template/spec")
    }

    fn prepare(&self, job: &mut Value, old: Option<&Value>, _now: Time) {
        if old.is_none() && job["spec"]["manualSelector"] != true {
            for (label, field) in GENERATED_LABELS {
                let value = job["metadata"][field].clone();
                job["spec"]["template"]["metadata"]["labels"].or_set(label, value);
            }
            let uid = job["metadata"]["uid"].clone();
            job["spec"]["selector"]["matchLabels"].or_set(UID_LABEL, uid);
        }
        // Not with the other defaults, so that it includes the generated labels.
        let labels = job.pointer("/spec/template/metadata/labels").cloned();
        job["metadata"].or_set("labels", labels);
    }

    fn validate(&self, job: &Field, problems: &mut Problems) {
        let (spec, causes_before) = (job.at("spec"), problems.causes.len());
        validate::label_selector(&spec.at("selector"), problems);
        if problems.causes.len() == causes_before {
            problems.required(&spec.at("selector"));
            template::check_selected(job, problems);
        }
        job_spec::check(&spec, problems);
        if !is_new(job) {
            return;
        }
        advise_on_name(job, problems);
        if !spec["manualSelector"].flag() {
            check_generated(job, problems);
        }
        let last_host_name = format!("{}-{}", job["metadata"]["name"].text(), spec["completions"].int() - 1);
        if spec["completionMode"] == "Indexed" && spec["completions"].int() > 0 && check_name(&last_host_name).is_err()
        {
            problems
                .invalid(&job.at("metadata.name"), format_args!("the host name {last_host_name} is not a DNS label"));
        }
    }

    fn validate_update(&self, job: &Field, old: &Value, problems: &mut Problems) {
        template::advise_once(job, old, problems);
        let may_move = old["spec"]["suspend"].flag() && old["status"]["startTime"].is_null();
        let (spec, old) = (job.at("spec"), &old["spec"]);
        FIXED.iter().for_each(|name| problems.immutable(&spec.at(name), &old[name]));
        if !may_move || without_placement(&spec["template"]) != without_placement(&old["template"]) {
            problems.immutable(&spec.at("template"), &old["template"]);
        }
        let completions = spec.at("completions");
        if spec["completionMode"] != "Indexed" {
            problems.immutable(&completions, &old["completions"]);
        } else if *completions != old["completions"] && *completions != spec["parallelism"] {
            problems.invalid(&completions, "can only be changed together with parallelism, to the same number");
        }
    }

    fn validate_status(&self, job: &Field, old: &Value, problems: &mut Problems) {
        template::check_counts(job, old, &[], problems);
        job_status::check(&job.at("status"), old, problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn default_propagation(&self) -> Propagation {
        Propagation::Orphan
    }

    fn columns(&self) -> &[Column] {
        COLUMNS
    }
}

fn check_generated(job: &Field, problems: &mut Problems) {
    const HINT: &str = "unless manualSelector is true";
    let labels = job.at("spec.template.metadata.labels");
    let generated = GENERATED_LABELS.map(|(label, field)| (label, job["metadata"][field].text()));
    for (label, value) in generated.into_iter().filter(|(label, value)| labels[label] != *value) {
        problems.invalid(&labels.entry(label), format_args!("must be {value:?} {HINT}"));
    }
    let selector = job.at("spec.selector");
    if Selector::deserialize(&*selector).is_ok_and(|selector| !selector.matches(&Labels::from_iter(generated))) {
        problems.invalid(&selector, format_args!("is generated {HINT}"));
    }
}

/// A template without what a queue may change before the Job starts.
fn without_placement(template: &Value) -> Value {
    let mut template = template.clone();
    for field in ["labels", "annotations"] {
        template["metadata"].unset(field);
    }
    let spec = &mut template["spec"];
    for field in ["nodeSelector", "schedulingGates", "tolerations"] {
        spec.unset(field);
    }
    spec.or_set("affinity", json!({}));
    spec["affinity"].unset("nodeAffinity");
    template
}

fn summary(job: &Value) -> &'static str {
    let holds = |condition: &&str| find_condition(&job["status"], condition)["status"] == "True";
    let deleted = job["metadata"].get("deletionTimestamp").map(|_| "Terminating");
    let interim = ["Suspended", "FailureTarget", "SuccessCriteriaMet"].into_iter().find(holds);
    ["Complete", "Failed"].into_iter().find(holds).or(deleted).or(interim).unwrap_or("Running")
}
