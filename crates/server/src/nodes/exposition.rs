//! A node's usage as the kubelet's `/metrics/resource` gives it, in Prometheus's text format.

use std::collections::BTreeMap;

use berth_api::resource::PODS;
use berth_api::{ContainerSample, Key, NodeUsage, Sample, Time};

pub const MEDIA: &str = "text/plain; version=0.0.4";
const CPU: &str = "cpu_usage_seconds_total";
const MEMORY: &str = "memory_working_set_bytes";
const STARTED: &str = "start_time_seconds";

/// Kubernetes' names need no escaping.
pub fn write(usage: &NodeUsage) -> String {
    let labels = |ContainerSample { pod, name, .. }: &ContainerSample| {
        format!(r#"{{container="{name}",namespace="{}",pod="{}"}}"#, pod.namespace, pod.name)
    };
    let containers = usage.containers.iter().map(|it| ("container", labels(it), it.sample, it.started));
    let all = containers.chain(usage.machine.map(|sample| ("node", String::new(), sample, None)));
    let mut families = BTreeMap::<_, String>::new();
    for (scope, labels, sample, started) in all {
        let started = started.map(|time| (STARTED, "gauge", time.millis() as f64 / 1e3));
        let values = [(CPU, "counter", sample.cpu_nanos as f64 / 1e9), (MEMORY, "gauge", sample.memory_bytes as f64)];
        for (name, kind, value) in values.into_iter().chain(started) {
            let family = families.entry((scope, name)).or_insert_with(|| format!("# TYPE {scope}_{name} {kind}\n"));
            family.push_str(&format!("{scope}_{name}{labels} {value} {}\n", sample.at.millis()));
        }
    }
    families.into_values().collect()
}

/// Skips what it does not know.
pub fn read(text: &str) -> NodeUsage {
    let mut found = BTreeMap::<_, (Sample, Option<Time>)>::new();
    for Line { scope, name, labels, value, at } in text.lines().filter_map(Line::parse) {
        let (sample, started) = found.entry((scope, labels)).or_default();
        match name {
            CPU => (sample.cpu_nanos, sample.at) = ((value * 1e9) as u64, at),
            MEMORY => sample.memory_bytes = value as u64,
            STARTED => *started = Some(Time::from_millis((value * 1e3).round() as i64)),
            _ => {}
        }
    }
    found.retain(|_, (sample, _)| sample.at != Time::default());
    let container = |(&(_, labels), &(sample, started)): (&(&str, &str), &(Sample, Option<Time>))| {
        let label =
            |name: &str| labels.split(',').find_map(|pair| pair.strip_prefix(name)).map(|it| it.trim_matches('"'));
        let pod = Key::new(PODS, label("namespace=")?, label("pod=")?);
        Some(ContainerSample { pod, name: label("container=")?.into(), started, sample })
    };
    NodeUsage {
        machine: found.get(&("node", "")).map(|(sample, _)| *sample),
        containers: found.iter().filter_map(container).collect(),
    }
}

struct Line<'a> {
    /// The first word of the metric's name.
    scope: &'a str,
    name: &'a str,
    labels: &'a str,
    value: f64,
    at: Time,
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split(' ');
        let (series, value) = (words.next()?, words.next()?.parse().ok()?);
        let (metric, labels) = series.trim_end_matches('}').split_once('{').unwrap_or((series, ""));
        let (scope, name) = metric.split_once('_')?;
        let at = Time::from_millis(words.next().and_then(|millis| millis.parse().ok()).unwrap_or(0));
        Some(Self { scope, name, labels, value, at })
    }
}
