//! How many replicas an autoscaler's metrics ask for.

use berth_api::{JsonExt, Quantity, Time, find_condition};
use berth_view::{Phase, Pod};
use serde_json::{Value, json};

use super::{ACTIVE, Obstacle, Round};
use crate::scale::Scale;
use crate::workloads::usage::{PodUsage, Sample};

/// A ratio of use to target this close to 1 changes nothing.
const TOLERANCE: f64 = 0.1;
/// For this long after it starts, the CPU that a pod used before it was ready says nothing about the load.
const WARM_UP_SECONDS: i64 = 300;
/// A pod whose readiness last changed this soon after its start has never been ready.
const FIRST_READINESS_SECONDS: i64 = 30;

struct Observed<'a> {
    pod: &'a Pod,
    value: Value,
    sample: Option<Sample>,
}

/// Sums over some pods, in thousandths of a core or of a byte.
#[derive(Clone, Copy, Default)]
struct Load {
    pods: f64,
    used: f64,
    requested: f64,
}

/// A Resource or ContainerResource metric.
struct Metric<'a> {
    resource: &'a str,
    container: Option<&'a str>,
    /// A percentage of the requests. Without it the target is `average`.
    utilization: Option<f64>,
    average: f64,
}

impl Round<'_> {
    /// The greatest number that any metric asks for, and that metric's name.
    pub(super) fn propose(&mut self, scale: &Scale, usage: &dyn PodUsage) -> Result<(i64, String), Obstacle> {
        let why = "the target's scale has no selector; a custom resource needs a labelSelectorPath";
        let selector = scale.selector.as_ref().ok_or_else(|| Obstacle(ACTIVE, "InvalidSelector", why.into()))?;
        let pods = self.view.pods_matching(&self.object.key.namespace, selector).filter(|pod| pod.is_active());
        let pods: Vec<_> =
            pods.map(|pod| Observed { pod, value: pod.content(), sample: usage.latest(&pod.key) }).collect();

        let (mut best, mut obstacle, mut statuses) = (None, None, Vec::new());
        for metric in self.spec["metrics"].items() {
            match evaluate(metric, &pods, scale.size, self.now) {
                Ok((proposal, status)) => {
                    best = best.max(Some(proposal));
                    statuses.push(status);
                }
                Err(why) => {
                    obstacle.get_or_insert(why);
                    statuses.push(json!({"type": ""}));
                }
            }
        }
        self.status.set("currentMetrics", statuses);
        let (proposed, name) = best.unwrap_or_default();
        // A metric that cannot be read might be the one that needs the replicas.
        if let Some(obstacle) = obstacle.filter(|_| proposed < scale.size) {
            return Err(obstacle);
        }
        let message = format!("the HPA was able to successfully calculate a replica count from {name}");
        self.set(ACTIVE, true, "ValidMetricFound", &message);
        Ok((proposed, name))
    }
}

/// The size that a metric asks for with its name, and its entry in the status.
fn evaluate(spec: &Value, pods: &[Observed], size: i64, now: Time) -> Result<((i64, String), Value), Obstacle> {
    let unsupported = |reason| {
        let kind = spec["type"].text();
        Obstacle(
            ACTIVE,
            reason,
            format!("spec.metrics: the type {kind} is not supported; use Resource or ContainerResource"),
        )
    };
    let (field, reason, noun) = match spec["type"].text() {
        "Resource" => ("resource", "FailedGetResourceMetric", "resource"),
        "ContainerResource" => ("containerResource", "FailedGetContainerResourceMetric", "container resource"),
        "Pods" => return Err(unsupported("FailedGetPodsMetric")),
        "Object" => return Err(unsupported("FailedGetObjectMetric")),
        _ => return Err(unsupported("FailedGetExternalMetric")),
    };
    let (source, target) = (&spec[field], &spec[field]["target"]);
    let metric = Metric {
        resource: source["name"].text(),
        container: source["container"].as_str(),
        utilization: target["averageUtilization"].as_f64(),
        average: millis(&target["averageValue"]).unwrap_or(1.0),
    };
    let failure = |why| Obstacle(ACTIVE, reason, format!("failed to get {} usage: {why}", metric.resource));
    let [measured, unready, silent] = metric.loads(pods, now).map_err(failure)?;

    let average = Quantity::canonical(&format!("{}m", (measured.used / measured.pods) as i64).into());
    let mut status = json!({"name": metric.resource, "current": {"averageValue": average}});
    status.set("container", metric.container);
    status["current"].set("averageUtilization", metric.utilization.map(|_| measured.percent() as i32));
    let measure = metric.utilization.map_or("", |_| " utilization (percentage of request)");
    let name = format!("{} {noun}{measure}", metric.resource);
    Ok(((metric.size_for(measured, unready, silent, size), name), json!({"type": spec["type"], field: status})))
}

fn millis(quantity: &Value) -> Option<f64> {
    Quantity::of(quantity).map(|quantity| quantity.millis() as f64)
}

impl Load {
    fn plus(self, other: Self) -> Self {
        Self { pods: self.pods + other.pods, used: self.used + other.used, requested: self.requested + other.requested }
    }

    fn percent(self) -> f64 {
        (self.used * 100.0 / self.requested).floor()
    }
}

impl Metric<'_> {
    /// The pods that are measured, those that are not ready to be, and those without a sample.
    fn loads(&self, pods: &[Observed], now: Time) -> Result<[Load; 3], String> {
        if !matches!(self.resource, "cpu" | "memory") {
            return Err("only cpu and memory are measured".into());
        }
        let [mut measured, mut unready, mut silent] = [Load::default(); 3];
        for observed in pods {
            let requested = if self.utilization.is_some() { self.request(observed)? } else { 0.0 };
            let (group, used) = match observed.sample.as_ref().and_then(|sample| self.used(sample)) {
                _ if observed.pod.phase == Phase::Pending => (&mut unready, 0.0),
                None => (&mut silent, 0.0),
                Some(_) if self.resource == "cpu" && observed.is_warming_up(now) => (&mut unready, 0.0),
                Some(used) => (&mut measured, used),
            };
            *group = group.plus(Load { pods: 1.0, used, requested });
        }
        if measured.pods == 0.0 {
            return Err("no ready pod of the target has been measured yet".into());
        }
        Ok([measured, unready, silent])
    }

    fn used(&self, sample: &Sample) -> Option<f64> {
        let containers = sample.containers.iter().filter(|it| self.container.is_none_or(|name| it.name == name));
        let amounts = containers.map(|it| match self.resource {
            "cpu" => (it.cpu_nanocores as f64 / 1e6).ceil(),
            _ => it.memory_bytes as f64 * 1e3,
        });
        amounts.reduce(|sum, amount| sum + amount)
    }

    fn request(&self, observed: &Observed) -> Result<f64, String> {
        let (spec, pod, resource) = (&observed.value["spec"], &observed.pod.key.name, self.resource);
        let of = |holder: &Value| millis(&holder["resources"]["requests"][resource]);
        let sidecars = spec["initContainers"].items().iter().filter(|it| it["restartPolicy"] == "Always");
        let containers = spec["containers"].items().iter().chain(sidecars);
        let requests = containers.filter(|it| self.container.is_none_or(|name| it["name"] == name)).map(|it| {
            of(it).ok_or_else(|| {
                format!("missing request for {resource} in container {} of Pod {pod}", it["name"].text())
            })
        });
        let total = of(spec).filter(|_| self.container.is_none()).map_or_else(|| requests.sum(), Ok)?;
        let holder = self.container.map_or(String::new(), |name| format!("container {name} of "));
        if total > 0.0 { Ok(total) } else { Err(format!("missing request for {resource} in {holder}Pod {pod}")) }
    }

    fn ratio(&self, load: Load) -> f64 {
        self.utilization.map_or((load.used / load.pods).floor() / self.average, |target| load.percent() / target)
    }

    /// Pods that are not measured are assumed to use whatever argues against a change.
    fn size_for(&self, measured: Load, unready: Load, silent: Load, size: i64) -> i64 {
        let grows = self.ratio(measured) > 1.0;
        let busy = self.utilization.map_or(self.average * silent.pods, |it| silent.requested * it.max(100.0) / 100.0);
        let load = measured.plus(if grows { unready.plus(silent) } else { Load { used: busy, ..silent } });
        let ratio = self.ratio(load);
        let proposed = (ratio * load.pods).ceil() as i64;
        let is_doubtful = load.pods > measured.pods && ((ratio > 1.0) != grows || (proposed > size) != grows);
        if (1.0 - TOLERANCE..=1.0 + TOLERANCE).contains(&ratio) || is_doubtful { size } else { proposed }
    }
}

impl Observed<'_> {
    fn is_warming_up(&self, now: Time) -> bool {
        let status = &self.value["status"];
        let started = Time::of(&status["startTime"]).unwrap_or(self.pod.created);
        let is_young = now < started.plus_seconds(WARM_UP_SECONDS);
        match (self.pod.ready_since, &self.sample) {
            (Some(since), Some(sample)) => is_young && sample.at.since(since) < sample.window,
            _ => {
                let changed = Time::of(&find_condition(status, "Ready")["lastTransitionTime"]).unwrap_or(started);
                is_young || changed < started.plus_seconds(FIRST_READINESS_SECONDS)
            }
        }
    }
}
