//! HorizontalPodAutoscaler in `autoscaling/v1`, which has fields only for the CPU and keeps the rest in annotations.

use berth_api::JsonExt;
use serde_json::{Value, json};

use super::autoscaler::{self, SOURCES, cpu_metric};
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

const METRICS: &str = "autoscaling.alpha.kubernetes.io/metrics";
const CURRENT_METRICS: &str = "autoscaling.alpha.kubernetes.io/current-metrics";
const CONDITIONS: &str = "autoscaling.alpha.kubernetes.io/conditions";
const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";

pub struct Autoscaler;

impl Strategy for Autoscaler {
    fn default(&self, autoscaler: &mut Value) {
        autoscaler["spec"].or_set("minReplicas", 1);
    }

    fn validate(&self, autoscaler: &Field, problems: &mut Problems) {
        autoscaler::Autoscaler.validate(&Field::root(&to_v2(autoscaler)), problems);
    }

    fn validate_status(&self, autoscaler: &Field, old: &Value, problems: &mut Problems) {
        autoscaler::Autoscaler.validate_status(autoscaler, old, problems);
    }

    fn columns(&self) -> &[Column] {
        const COLUMNS: &[Column] =
            &autoscaler::columns(Column::new("Targets", |it, _| autoscaler::targets(&to_v2(it)).into()));
        COLUMNS
    }
}

/// The fields of a metric's source, by their names in v1 and their places in v2. `side` is `target` or `current`.
fn renamings(source: &str, side: &str) -> Vec<(String, [String; 2])> {
    let same = |name: &str| (name.to_owned(), [name.to_owned(), String::new()]);
    let metric = |old: &str, new: &str| (old.to_owned(), ["metric".to_owned(), new.to_owned()]);
    let amount = |old: &str, new: &str| (old.replace('*', side), [side.to_owned(), new.to_owned()]);
    let (name, average, value) =
        (metric("metricName", "name"), amount("*AverageValue", "averageValue"), amount("*Value", "value"));
    match source {
        "pods" => vec![name, metric("selector", "selector"), average],
        "external" => vec![name, metric("metricSelector", "selector"), average, value],
        "object" => {
            let object = ("target".to_owned(), same("describedObject").1);
            vec![name, metric("selector", "selector"), amount("averageValue", "averageValue"), value, object]
        }
        _ => vec![same("name"), same("container"), amount("*AverageUtilization", "averageUtilization"), average],
    }
}

/// `metric` with each of its sources passed through `convert`.
fn map_sources(metric: &Value, convert: impl Fn(&str, &Value) -> Value) -> Value {
    let mut converted = json!({"type": metric["type"].text()});
    for (field, source) in SOURCES.iter().filter_map(|(_, field)| Some((field, metric.get(field)?))) {
        converted.set(field, convert(field, source));
    }
    converted
}

fn metric_to_v1(metric: &Value, side: &str) -> Value {
    map_sources(metric, |kind, source| {
        let mut old = json!({});
        for (name, [outer, inner]) in renamings(kind, side) {
            old.set(&name, if inner.is_empty() { &source[outer] } else { &source[outer][inner] }.clone());
        }
        match (kind, side) {
            ("object", _) | ("external", "current") => old.or_set(&format!("{side}Value"), "0"),
            (_, "current") => old.or_set("currentAverageValue", "0"),
            _ => {}
        }
        old
    })
}

fn metric_to_v2(metric: &Value, side: &str) -> Value {
    map_sources(metric, |kind, old| {
        let mut source = json!({side: {}});
        for (name, [outer, inner]) in renamings(kind, side) {
            let value = old[name].clone();
            if inner.is_empty() { source.set(&outer, value) } else { source[outer].set(&inner, value) }
        }
        if let Some(target) = source.get_mut("target") {
            if target.get("averageValue").is_some() && target.get("value").is_some_and(|value| value == "0") {
                target.unset("value");
            }
            let types = [("averageUtilization", "Utilization"), ("averageValue", "AverageValue")];
            target.set(
                "type",
                types.iter().find(|(field, _)| target.get(field).is_some()).map_or("Value", |(_, name)| *name),
            );
        }
        source
    })
}

/// The annotation for the behaviour has keys that start with a capital.
fn with_initials(value: &Value, change: fn(&char) -> char) -> Value {
    let respell = |key: &str| key.chars().take(1).map(|c| change(&c)).chain(key.chars().skip(1)).collect::<String>();
    match value {
        Value::Array(items) => items.iter().map(|item| with_initials(item, change)).collect(),
        Value::Object(entries) => entries
            .iter()
            .filter(|(_, it)| !it.is_null())
            .map(|(key, it)| (respell(key), with_initials(it, change)))
            .collect(),
        scalar => scalar.clone(),
    }
}

fn cpu_utilization<'a>(metric: &'a Value, side: &str) -> Option<&'a Value> {
    let is_cpu = metric["type"] == "Resource" && metric["resource"]["name"] == "cpu";
    metric["resource"][side].get("averageUtilization").filter(|_| is_cpu)
}

pub fn from_v2(new: &Value) -> Value {
    let mut old = new.clone();
    let (targets, current) = (old["spec"].unset("metrics"), old["status"].unset("currentMetrics"));
    let first_cpu = |metrics: &Value, side| metrics.items().iter().find_map(|it| cpu_utilization(it, side)).cloned();
    old["spec"].set("targetCPUUtilizationPercentage", first_cpu(&targets, "target"));
    old["status"].set("currentCPUUtilizationPercentage", first_cpu(&current, "current"));
    let others = targets.items().iter().filter(|metric| cpu_utilization(metric, "target").is_none());
    let annotations = [
        (METRICS, others.map(|metric| metric_to_v1(metric, "target")).collect()),
        (CURRENT_METRICS, current.items().iter().map(|metric| metric_to_v1(metric, "current")).collect()),
        (CONDITIONS, old["status"].unset("conditions")),
        (BEHAVIOR, with_initials(&old["spec"].unset("behavior"), char::to_ascii_uppercase)),
    ];
    for (key, value) in annotations {
        let has_content = value.is_object() || !value.items().is_empty();
        old["metadata"]["annotations"].set(key, has_content.then(|| value.to_string()));
    }
    old
}

/// An annotation that cannot be read counts as absent.
pub fn to_v2(old: &Value) -> Value {
    let mut new = old.clone();
    let [targets, current, conditions, behavior] = [METRICS, CURRENT_METRICS, CONDITIONS, BEHAVIOR]
        .map(|key| serde_json::from_str::<Value>(new["metadata"]["annotations"].unset(key).text()).unwrap_or_default());
    let (spec, cpu) = (&mut new["spec"], &old["spec"]["targetCPUUtilizationPercentage"]);
    spec.unset("targetCPUUtilizationPercentage");
    targets.items().iter().for_each(|metric| spec.push_to("metrics", metric_to_v2(metric, "target")));
    if !cpu.is_null() {
        spec.push_to("metrics", cpu_metric(cpu));
    }
    for (direction, rules) in
        with_initials(&behavior, char::to_ascii_lowercase).entries().filter(|(_, it)| it.is_object())
    {
        spec["behavior"].set(direction, rules.clone());
    }
    let status = &mut new["status"];
    current.items().iter().for_each(|metric| status.push_to("currentMetrics", metric_to_v2(metric, "current")));
    if let cpu @ Value::Number(_) = status.unset("currentCPUUtilizationPercentage") {
        let resource = json!({"name": "cpu", "current": {"averageUtilization": cpu}});
        status.or_set("currentMetrics", json!([{"type": "Resource", "resource": resource}]));
    }
    status.set("conditions", conditions.as_array().cloned());
    autoscaler::Autoscaler.default(&mut new);
    new
}
