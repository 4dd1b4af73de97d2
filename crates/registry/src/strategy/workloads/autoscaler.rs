//! HorizontalPodAutoscaler in `autoscaling/v2`, the version that is stored.

use berth_api::JsonExt;
use serde_json::{Value, json};

use super::disabled::{self, Dropped};
use super::pod_defaults::inside;
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems, check_path_segment, millis};

/// Each type of metric, with the field that describes it.
pub const SOURCES: [(&str, &str); 5] = [
    ("Object", "object"),
    ("External", "external"),
    ("Pods", "pods"),
    ("Resource", "resource"),
    ("ContainerResource", "containerResource"),
];

pub const fn columns(targets: Column) -> [Column; 7] {
    [
        Column::NAME,
        Column::new("Reference", |it, _| {
            let target = &it["spec"]["scaleTargetRef"];
            format!("{}/{}", target["kind"].text(), target["name"].text()).into()
        }),
        targets,
        Column::new("MinPods", |it, _| it["spec"]["minReplicas"].int().to_string().into()),
        Column::new("MaxPods", |it, _| it["spec"]["maxReplicas"].int().into()),
        Column::new("Replicas", |it, _| it["status"]["currentReplicas"].int().into()),
        Column::AGE,
    ]
}

pub struct Autoscaler;

impl Strategy for Autoscaler {
    fn default(&self, autoscaler: &mut Value) {
        let spec = &mut autoscaler["spec"];
        spec.or_set("minReplicas", 1);
        spec.or_set("metrics", vec![cpu_metric(&80.into())]);
        inside(spec, "/behavior", |behavior| {
            let policy = |unit, value| json!({"type": unit, "value": value, "periodSeconds": 15});
            behavior["scaleUp"].or_set("stabilizationWindowSeconds", 0);
            behavior["scaleUp"].or_set("policies", vec![policy("Pods", 4), policy("Percent", 100)]);
            behavior["scaleDown"].or_set("policies", vec![policy("Percent", 100)]);
            behavior["scaleUp"].or_set("selectPolicy", "Max");
            behavior["scaleDown"].or_set("selectPolicy", "Max");
        });
    }

    fn drop_disabled(&self, autoscaler: &mut Value) -> Dropped {
        disabled::field(autoscaler, &["/spec/behavior/scaleUp", "/spec/behavior/scaleDown"], "tolerance")
    }

    fn validate(&self, autoscaler: &Field, problems: &mut Problems) {
        let spec = autoscaler.at("spec");
        problems.within(&spec.at("minReplicas"), 1..=i64::MAX);
        problems.within(&spec.at("maxReplicas"), spec["minReplicas"].int().max(1)..=i64::MAX);
        reference(&spec.at("scaleTargetRef"), problems);
        let target = &spec["scaleTargetRef"];
        if target["kind"] != "ReplicationController" && !target["apiVersion"].text().contains('/') {
            problems.invalid(&spec.at("scaleTargetRef.apiVersion"), "must name a group and version, such as apps/v1");
        }
        if spec["minReplicas"] == 0
            && !spec["metrics"].items().iter().any(|it| matches!(it["type"].text(), "Object" | "External"))
        {
            problems.forbidden(&spec.at("metrics"), "scaling to zero needs an Object or External metric");
        }
        spec.each("metrics").for_each(|each| metric(&each, problems));
        for rules in ["behavior.scaleUp", "behavior.scaleDown"].iter().filter_map(|path| spec.present(path)) {
            problems.within(&rules.at("stabilizationWindowSeconds"), 0..=3600);
            problems.one_of(&rules.at("selectPolicy"), &["Disabled", "Max", "Min"]);
            for policy in rules.each("policies") {
                problems.one_of(&policy.at("type"), &["Percent", "Pods"]);
                problems.within(&policy.at("value"), 1..=i64::MAX);
                problems.within(&policy.at("periodSeconds"), 1..=1800);
            }
        }
    }

    fn validate_status(&self, autoscaler: &Field, _old: &Value, problems: &mut Problems) {
        problems.all_non_negative(autoscaler, &["status.currentReplicas", "status.desiredReplicas"]);
    }

    fn columns(&self) -> &[Column] {
        const COLUMNS: &[Column] = &columns(Column::new("Targets", |it, _| targets(it).into()));
        COLUMNS
    }
}

pub fn cpu_metric(utilization: &Value) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": utilization});
    json!({"type": "Resource", "resource": {"name": "cpu", "target": target}})
}

fn reference(reference: &Field, problems: &mut Problems) {
    problems.required_text(&reference.at("kind"), check_path_segment);
    problems.required_text(&reference.at("name"), check_path_segment);
    if reference["apiVersion"].text().matches('/').count() > 1 {
        problems.invalid(&reference.at("apiVersion"), "must be a version, or a group and a version");
    }
}

fn metric(metric: &Field, problems: &mut Problems) {
    problems.required_one_of(&metric.at("type"), &SOURCES.map(|(name, _)| name));
    let present: Vec<_> = SOURCES.iter().filter_map(|(_, field)| Some((*field, metric.present(field)?))).collect();
    for (name, field) in SOURCES {
        match (metric["type"] == name, metric.present(field)) {
            (true, None) => problems.missing(&metric.at(field), "must describe the metric of this type"),
            (false, Some(other)) if present.len() > 1 => problems.forbidden(&other, "is not for this type of metric"),
            _ => {}
        }
    }
    present.first().inspect(|(field, first)| source(field, first, problems));
}

fn source(kind: &str, source: &Field, problems: &mut Problems) {
    let target = source.at("target");
    problems.required_one_of(&target.at("type"), &["Utilization", "Value", "AverageValue"]);
    problems.within(&target.at("averageUtilization"), 1..=i64::MAX);
    for amount in ["value", "averageValue"].iter().filter_map(|name| target.present(name)).filter(|it| millis(it) <= 0)
    {
        problems.invalid(&amount, "must be positive");
    }
    let is_of_resource = matches!(kind, "resource" | "containerResource");
    if is_of_resource {
        problems.required(&source.at("name"));
    } else {
        problems.required_text(&source.at("metric.name"), check_path_segment);
    }
    if kind == "containerResource" {
        problems.required_text(&source.at("container"), berth_api::check_name);
        problems.text(&source.at("name"), crate::validate::check_container_resource);
    }
    source.present("describedObject").inspect(|object| reference(object, problems));
    let (average, other) =
        (target.at("averageValue"), target.at(if is_of_resource { "averageUtilization" } else { "value" }));
    match (kind, average.is_null(), other.is_null()) {
        (_, true, true) if is_of_resource => problems.missing(&other, "must be set unless averageValue is"),
        ("pods", true, _) | (_, true, true) => problems.missing(&average, "the target needs a value"),
        (_, false, false) if is_of_resource => problems.forbidden(&average, "may not be set with averageUtilization"),
        ("external", false, false) => problems.forbidden(&other, "may not be set with averageValue"),
        _ => {}
    }
}

pub fn targets(autoscaler: &Value) -> String {
    const SHOWN: usize = 2;
    let metrics = autoscaler["spec"]["metrics"].items();
    let describe = |(index, metric): (usize, &Value)| {
        let field = SOURCES.iter().find(|(name, _)| metric["type"] == *name).map_or("", |(_, field)| field);
        let (source, current) = (&metric[field], &autoscaler["status"]["currentMetrics"][index][field]["current"]);
        let measures = ["averageValue", "averageUtilization", "value"];
        let measure = measures.into_iter().find(|name| !source["target"][name].is_null()).unwrap_or_default();
        let amount = |amounts: &Value| match &amounts[measure] {
            Value::Number(percent) => format!("{percent}%"),
            quantity => quantity.as_str().unwrap_or("<unknown>").into(),
        };
        let resource = source["name"].as_str().map_or(String::new(), |name| format!("{name}: "));
        let note = if measure == "averageValue" && matches!(field, "object" | "external") { " (avg)" } else { "" };
        format!("{resource}{}/{}{note}", amount(current), amount(&source["target"]))
    };
    let shown = metrics.iter().enumerate().take(SHOWN).map(describe).collect::<Vec<_>>().join(", ");
    if metrics.len() > SHOWN { format!("{shown} + {} more...", metrics.len() - SHOWN) } else { shown }
}
