//! The Pod Security Standards, as a namespace's labels ask for them.

mod checks;

use std::collections::BTreeMap;
use std::fmt;

use berth_api::resource::*;
use berth_api::{JsonExt, Key, Labels, Status};
use serde::Deserialize;
use serde_json::Value;

use super::objects;
use crate::call::Call;
use crate::validate::{Field, Problems};
use checks::violations;

const PREFIX: &str = "pod-security.kubernetes.io/";
const MODES: [&str; 3] = ["enforce", "audit", "warn"];
const LATEST: u32 = u32::MAX;
/// Bounds the time that labelling a namespace takes.
const MAX_PODS_CHECKED: usize = 3000;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Privileged,
    Baseline,
    Restricted,
}

#[derive(Clone, Copy, PartialEq)]
struct Policy {
    level: Level,
    /// The Kubernetes 1.N whose standard applies.
    minor: u32,
}

const LEVELS: [(&str, Level); 3] =
    [("privileged", Level::Privileged), ("baseline", Level::Baseline), ("restricted", Level::Restricted)];

fn level(text: &str) -> Option<Level> {
    LEVELS.iter().find(|(name, _)| *name == text).map(|(_, level)| *level)
}

fn minor(text: &str) -> Option<u32> {
    if text == "latest" { Some(LATEST) } else { text.strip_prefix("v1.")?.parse().ok() }
}

impl Policy {
    /// `None` if the mode has no label. One that cannot be read means the strictest.
    fn of(labels: &Labels, mode: &str) -> Option<Self> {
        let label = |suffix: &str| labels.get(&format!("{PREFIX}{mode}{suffix}"));
        let level = level(label("")?).unwrap_or(Level::Restricted);
        Some(Self { level, minor: label("-version").and_then(|text| minor(text)).unwrap_or(LATEST) })
    }

    fn complaint(self, pod: &Value) -> Option<String> {
        let found: Vec<_> = violations(self, pod).iter().map(|(what, detail)| format!("{what} ({detail})")).collect();
        (!found.is_empty()).then(|| format!("PodSecurity \"{self}\": {}", found.join(", ")))
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = LEVELS[self.level as usize].0;
        if self.minor == LATEST { write!(f, "{name}:latest") } else { write!(f, "{name}:v1.{}", self.minor) }
    }
}

pub fn admit(call: &mut Call, object: &Value, old: Option<&Value>) -> Result<(), Status> {
    let pod = match (call.key.resource.as_str(), call.subresource) {
        (NAMESPACES, "") => return admit_namespace(call, object, old),
        (PODS, "" | "ephemeralcontainers") if old.is_none_or(|old| runs_other_images(object, old)) => object,
        (POD_TEMPLATES, "") => &object["template"],
        (CRON_JOBS, "") => &object["spec"]["jobTemplate"]["spec"]["template"],
        (DAEMON_SETS | DEPLOYMENTS | JOBS | REPLICA_SETS | REPLICATION_CONTROLLERS | STATEFUL_SETS, "") => {
            &object["spec"]["template"]
        }
        _ => return Ok(()),
    };
    let namespace = call.registry.store.get(&Key::namespace(call.key.namespace.clone()));
    let is_labelled = |labels: &&Labels| labels.iter().any(|(key, _)| key.starts_with(PREFIX));
    let Some(labels) = namespace.as_ref().map(|it| &it.labels).filter(is_labelled) else { return Ok(()) };
    let [enforce, audit, warn] = MODES.map(|mode| Policy::of(labels, mode));
    let complaint = |policy: Option<Policy>| policy?.complaint(pod);
    if let Some(complaint) = complaint(audit) {
        call.audit("pod-security.kubernetes.io/audit-violations", &format!("would violate {complaint}"));
    }
    if let Some(complaint) = complaint(enforce.filter(|_| call.key.resource == PODS)) {
        return Err(Status::forbidden(&call.key, format!("violates {complaint}")));
    }
    call.warnings.extend(complaint(warn.or(enforce)).map(|complaint| format!("would violate {complaint}")));
    Ok(())
}

/// Other changes leave a running pod alone, so that it can still be labelled and deleted under a stricter policy.
fn runs_other_images(pod: &Value, old: &Value) -> bool {
    let image = |container| Value::get(container, "image");
    !checks::containers(&pod["spec"]).map(image).eq(checks::containers(&old["spec"]).map(image))
}

fn admit_namespace(call: &mut Call, namespace: &Value, old: Option<&Value>) -> Result<(), Status> {
    let (labels, mut problems) = (Field::root(namespace).at("metadata.labels"), Problems::default());
    for (key, label) in labels.each_entry() {
        let is_new = old.is_none_or(|old| old["metadata"]["labels"][key] != *label);
        let Some(name) = key.strip_prefix(PREFIX).filter(|_| is_new) else { continue };
        if MODES.contains(&name) && level(label.text()).is_none() {
            problems.invalid(&label, "must be one of privileged, baseline, restricted");
        } else if name.strip_suffix("-version").is_some_and(|mode| MODES.contains(&mode)) {
            problems.text(&label, |text| minor(text).map(drop).ok_or(r#"must be "latest" or "v1.x""#));
        }
    }
    call.refuse(problems, &call.key.name)?;
    let enforced =
        |namespace: &Value| Policy::of(&Labels::deserialize(&namespace["metadata"]["labels"]).ok()?, "enforce");
    if let (Some(new), Some(old)) = (enforced(namespace), old.map(enforced))
        && old.is_none_or(|old| new.level > old.level || new.minor != old.minor)
    {
        warn_of_existing_pods(call, new);
    }
    Ok(())
}

fn warn_of_existing_pods(call: &mut Call, policy: Policy) {
    let pods = objects(call, PODS, &call.key.name);
    if pods.len() > MAX_PODS_CHECKED {
        call.warnings.push(format!("only {MAX_PODS_CHECKED} of {} existing pods were checked", pods.len()));
    }
    let mut offenders = BTreeMap::<String, Vec<&str>>::new();
    for pod in pods.iter().take(MAX_PODS_CHECKED) {
        let found: Vec<_> = violations(policy, &pod.value()).into_iter().map(|(what, _)| what).collect();
        if !found.is_empty() {
            offenders.entry(found.join(", ")).or_default().push(&pod.key.name);
        }
    }
    if !offenders.is_empty() {
        let name = &call.key.name;
        call.warnings.push(format!(
            "existing pods in namespace {name:?} violate the new PodSecurity enforce level \"{policy}\""
        ));
    }
    call.warnings.extend(offenders.iter().map(|(found, names)| match names.len() - 1 {
        0 => format!("{}: {found}", names[0]),
        1 => format!("{} (and 1 other pod): {found}", names[0]),
        others => format!("{} (and {others} other pods): {found}", names[0]),
    }));
}
