//! Forecasts drains of random clusters on real Kubernetes, has kubectl carry them out, and compares.
//!
//! `BERTH_PLAN_SEEDS=0..40` picks the clusters, and leaves the number of runs to `berth plan`.

use std::collections::BTreeSet;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use berth_api::JsonExt;
use serde_json::{Value, json};

use super::forecast;
use super::kubernetes::{Kubernetes, path_of};
use super::scenario::{HIGH_PRIORITY, Scenario};
use crate::support::{berth, is_deleting, name_of};

/// No order or tie changes what becomes of these, so the real outcome is always the same.
const USUAL_SEEDS: [u64; 4] = [0, 1, 2, 3];
const AT_ONCE: usize = 5;
/// Longer than kubectl's pause between evictions.
const QUIET: Duration = Duration::from_secs(7);
/// How long nothing may change before a cluster is taken to contradict its forecast for good.
const PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(400);

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + 3 * PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(POLL);
    }
}

#[derive(Debug, Default)]
struct Reality {
    has_finished: bool,
    /// Each is a reason and what is behind it.
    blockers: BTreeSet<String>,
    /// The apps that have more Pending pods than before.
    stranded: BTreeSet<String>,
}

struct Trial<'a> {
    cluster: &'a Kubernetes,
    scenario: Scenario,
    before: Vec<Value>,
    status: i32,
    forecast: Value,
}

struct Kubectl(Child);

impl Drop for Kubectl {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn app_of(pod: &Value) -> &str {
    pod["metadata"]["labels"]["app"].text()
}

/// Workloads, pods and budgets are all named after their app.
fn app_in(name: &str) -> &str {
    name.rsplit('/').next().and_then(|name| name.split('-').next()).unwrap()
}

impl<'a> Trial<'a> {
    fn new(cluster: &'a Kubernetes, scenario: Scenario, flags: &[&str]) -> Self {
        let mut command = berth();
        command.args(["plan", "drain"]).args(&scenario.drained).arg(format!("--force={}", scenario.is_forced));
        let (status, forecast) = forecast(command.args(flags).env("KUBECONFIG", &cluster.kubeconfig));
        Self { cluster, before: scenario.pods(cluster), scenario, status, forecast }
    }

    /// Waiting on can only reveal a mistake, so it stops soon where the cluster agrees and late where it does not.
    fn drain(&self) -> Reality {
        let mut command = Command::new("kubectl");
        command.args(["drain", "--ignore-daemonsets", &format!("--force={}", self.scenario.is_forced)]);
        command.args(&self.scenario.drained).env("KUBECONFIG", &self.cluster.kubeconfig);
        command.env("HOME", self.cluster.kubeconfig.parent().unwrap()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut kubectl = Kubectl(command.spawn().unwrap());
        let (mut pods, mut changed) = (Vec::new(), Instant::now());
        loop {
            std::thread::sleep(POLL);
            let exit = kubectl.0.try_wait().unwrap();
            let latest = self.scenario.pods(self.cluster);
            if latest != pods {
                (pods, changed) = (latest, Instant::now());
            } else if changed.elapsed() > if exit.is_some() { QUIET / 3 } else { QUIET } {
                let reality = self.observe(&pods, exit.is_some_and(|exit| exit.success()));
                let is_explained = reality.has_finished || !reality.blockers.is_empty();
                if (is_explained && self.mistake(&reality).is_none()) || changed.elapsed() > PATIENCE {
                    return reality;
                }
            }
        }
    }

    fn observe(&self, pods: &[Value], has_finished: bool) -> Reality {
        let pending = |pods: &[Value], app: &str| {
            pods.iter().filter(|it| app_of(it) == app && it["spec"]["nodeName"].is_null()).count()
        };
        let stranded = pods.iter().map(app_of).filter(|app| pending(pods, app) > pending(&self.before, app));
        let mut reality = Reality { has_finished, stranded: stranded.map(Into::into).collect(), ..Reality::default() };
        let on = |node: &String| {
            pods.iter().filter(|it| it["spec"]["nodeName"] == *node && app_of(it) != "daemon").collect()
        };
        // kubectl takes the nodes in turn, and does not start on one with a bare pod unless it is forced.
        let mut left = self.scenario.drained.iter().map(on);
        let left: Vec<&Value> = left.find(|pods: &Vec<_>| !pods.is_empty()).unwrap_or_default();
        let bare = left.iter().filter(|pod| pod["metadata"]["ownerReferences"].is_null() && !self.scenario.is_forced);
        reality.blockers = bare.map(|pod| format!("Unmanaged {}", app_of(pod))).collect();
        if reality.blockers.is_empty() {
            reality.blockers = left.into_iter().filter_map(|pod| self.hold_on(pod)).collect();
        }
        reality
    }

    /// Asks the server what keeps a pod.
    fn hold_on(&self, pod: &Value) -> Option<String> {
        if is_deleting(pod) {
            return pod["metadata"]["finalizers"].is_array().then(|| format!("Finalizers {}", app_of(pod)));
        }
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}});
        match self.cluster.call("POST", &format!("{}/eviction?dryRun=All", path_of(pod)), &eviction) {
            (429, _) => Some(format!("Budget {}", app_of(pod))),
            (500, reply) if reply["message"].text().contains("more than one") => {
                Some(format!("OverlappingBudgets {}", app_of(pod)))
            }
            _ => None,
        }
    }

    /// The items of one of the forecast's lists: those that are certain, and all.
    fn listed(&self, list: &str, name: impl Fn(&Value) -> String) -> [BTreeSet<String>; 2] {
        let items = self.forecast[list].items();
        [items.iter().filter(|it| it["certain"].flag()).map(&name).collect(), items.iter().map(&name).collect()]
    }

    fn mistake(&self, real: &Reality) -> Option<&'static str> {
        let [certain, possible] =
            self.listed("blockers", |it| format!("{} {}", it["reason"].text(), app_in(it["object"].text())));
        let [surely_stranded, _] = self.listed("stranded", |it| app_in(it["pod"].text()).into());
        let shows_all = self.scenario.drained.len() == 1 && !real.blockers.iter().any(|it| it.starts_with("Unmanaged"));
        Some(match (self.forecast["verdict"].text(), real.has_finished) {
            ("finishes", false) => "it blocked",
            ("blocks", true) => "it finished",
            ("blocks", false) if real.blockers.is_empty() || !real.blockers.is_subset(&possible) => {
                "a blocker was missed"
            }
            ("blocks", false) if shows_all && !certain.is_subset(&real.blockers) => "a certain blocker did not block",
            (_, true) if self.status == 0 && !real.stranded.is_empty() => "it left a pod Pending",
            ("finishes", true) if !surely_stranded.is_subset(&real.stranded) => "a pod was not stranded after all",
            _ => return None,
        })
    }

    /// Of the new pods that have a node: how many are on one that the forecast names for their app, and all.
    fn placements(&self) -> (usize, usize) {
        let is_new = |pod: &Value| self.before.iter().all(|old| old["metadata"]["uid"] != pod["metadata"]["uid"]);
        let mut pods = self.scenario.pods(self.cluster);
        pods.retain(|pod| is_new(pod) && pod["spec"]["nodeName"].is_string());
        let is_foreseen = |pod: &&Value| {
            let mut moves =
                self.forecast["moves"].items().iter().filter(|it| app_in(it["workload"].text()) == app_of(pod));
            moves.any(|it| {
                it["alternatives"].items().iter().chain([&it["to"]]).any(|node| *node == pod["spec"]["nodeName"])
            })
        };
        (pods.iter().filter(is_foreseen).count(), pods.len())
    }
}

fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn forecasts_agree_with_real_drains_of_kubernetes() {
    let (seeds, flags): (Vec<u64>, &[&str]) = match std::env::var("BERTH_PLAN_SEEDS") {
        Ok(range) => {
            (range.split_once("..").map(|(a, b)| a.parse().unwrap()..b.parse().unwrap()).unwrap().collect(), &[])
        }
        Err(_) => (USUAL_SEEDS.into(), &["--runs", "3"]),
    };
    Kubernetes::run(|cluster| {
        let class = json!({"metadata": {"name": HIGH_PRIORITY}, "value": 1000});
        cluster.ok("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", &class);
        let (mut definite, mut mistakes, mut placements) = (0, Vec::new(), (0, 0));
        for batch in seeds.chunks(AT_ONCE) {
            side_by_side(batch, |seed| Scenario::new(*seed).build(cluster));
            let trials = side_by_side(batch, |seed| Trial::new(cluster, Scenario::new(*seed), flags));
            for (trial, real) in trials.iter().zip(side_by_side(&trials, Trial::drain)) {
                let (name, forecast, (foreseen, placed)) = (&trial.scenario.name, &trial.forecast, trial.placements());
                println!(
                    "{name}: {} runs: {} {} {real:?}",
                    forecast["runs"], forecast["summary"], forecast["dependsOn"]
                );
                definite += usize::from(forecast["verdict"] != "depends");
                placements = (placements.0 + foreseen, placements.1 + placed);
                mistakes.extend(trial.mistake(&real).map(|mistake| format!("{name}: {mistake}: {real:?}\n{forecast}")));
            }
        }
        println!("{definite} of {} verdicts are definite, and {} wrong", seeds.len(), mistakes.len());
        println!("{} of {} new pods went to a node that was forecast", placements.0, placements.1);
        assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
        assert!(definite * 10 >= seeds.len() * 9);
    });
}
