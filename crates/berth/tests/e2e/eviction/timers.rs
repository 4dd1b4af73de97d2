//! Rules that take minutes, run on a clock that the test moves.

use std::sync::Arc;
use std::time::Duration;

use berth_api::resource::{NODES, PODS};
use berth_api::{Action, Change, Draft, JsonExt, Kinds, Object, Time, Write, ZONE_LABEL, find_condition};
use berth_controllers::Settings;
use berth_driver::{Driver, Outcome};
use berth_view::View;
use serde_json::{Value, json};

/// One controller, whose writes go nowhere.
struct Bench(Driver);

fn at(seconds: i64) -> Time {
    Time::default().plus_seconds(1_000_000 + seconds)
}

fn object(resource: &str, value: Value) -> Arc<Object> {
    Arc::new(Draft::new(&resource.into(), &value).unwrap().at(1))
}

fn node(name: &str, ready: &str) -> Arc<Object> {
    let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
    object(NODES, json!({"metadata": {"name": name, "labels": {ZONE_LABEL: name[..1]}}, "status": status}))
}

fn pod(name: &str, created: i64, status: Value) -> Arc<Object> {
    let metadata = json!({"name": name, "namespace": "default", "creationTimestamp": at(created)});
    object(PODS, json!({"metadata": metadata, "spec": {"nodeName": "a1"}, "status": status}))
}

impl Bench {
    fn new(controller: &str, objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        let settings = Settings {
            node_grace: Duration::from_secs(1000),
            authority_pem: String::new(),
            usage: Arc::new(berth_controllers::NoUsage),
        };
        let deciders = berth_controllers::all(settings).into_iter().filter(|it| it.name() == controller).collect();
        Self(Driver::new(View::new(Kinds::built_in(), 1, objects.into_iter().collect()), deciders, 0))
    }

    fn put(&mut self, object: Arc<Object>) {
        self.0.observe(Change::added(object));
    }

    fn writes(&mut self, seconds: i64) -> Vec<Write> {
        let mut writes = Vec::new();
        while let Some(job) = self.0.next_job(at(seconds)) {
            writes.extend(job.steps.into_iter().map(|step| step.write));
            self.0.finish(job.ticket, Outcome::default(), at(seconds));
        }
        writes
    }

    /// The nodes that are given a NoExecute taint then.
    fn condemned(&mut self, seconds: i64) -> Vec<String> {
        let writes = self.writes(seconds).into_iter().filter(|write| format!("{write:?}").contains("NoExecute"));
        writes.map(|write| write.key.name.into()).collect()
    }

    #[track_caller]
    fn new_status(&mut self, seconds: i64) -> Value {
        match &self.writes(seconds)[..] {
            [Write { action: Action::Update(pod), .. }] => pod["status"].clone(),
            other => panic!("expected one update: {other:?}"),
        }
    }
}

#[test]
fn a_lost_zone_is_emptied_one_node_every_ten_seconds() {
    let lost = ["a1", "a2", "a3", "b1"].map(|name| node(name, "Unknown"));
    let mut bench = Bench::new("node-controller", lost.into_iter().chain([node("c1", "True")]));
    assert_eq!(bench.condemned(0), ["a1", "b1"]);
    assert_eq!([9, 10, 19, 20].map(|seconds| bench.condemned(seconds).concat()), ["", "a2", "", "a3"]);
}

#[test]
fn a_small_zone_that_is_mostly_down_keeps_its_pods_until_more_is_back() {
    let down = ["a1", "a2", "a3"].map(|name| node(name, "False"));
    let mut bench = Bench::new("node-controller", down.into_iter().chain([node("a4", "True")]));
    assert_eq!([0, 500].map(|seconds| bench.condemned(seconds).len()), [0, 0]);
    bench.put(node("a1", "True"));
    assert_eq!(bench.condemned(501), ["a2"]);
}

#[test]
fn after_a_blackout_each_node_gets_a_whole_grace_period() {
    let mut bench = Bench::new("node-controller", ["a1", "b1"].map(|name| node(name, "Unknown")));
    assert_eq!([0, 500].map(|seconds| bench.condemned(seconds).len()), [0, 0]);
    bench.put(node("a1", "True"));
    assert_eq!([500, 1499, 1500].map(|seconds| bench.condemned(seconds).concat()), ["", "", "b1"]);
}

#[test]
fn an_orphan_is_failed_and_removed_unless_its_node_returns() {
    let orphan = || Bench::new("pod-garbage-collector", [pod("web", 0, json!({"phase": "Running"}))]);
    let (mut abandoned, mut rescued) = (orphan(), orphan());
    assert!([0, 39].into_iter().all(|seconds| abandoned.writes(seconds).len() + rescued.writes(seconds).len() == 0));
    let status = abandoned.new_status(40);
    assert_eq!(
        [&status["phase"], &find_condition(&status, "DisruptionTarget")["reason"]],
        ["Failed", "DeletionByPodGC"]
    );
    abandoned.put(pod("web", 0, status));
    assert!(
        matches!(&abandoned.writes(40)[0].action, Action::Delete(options) if options.grace_period_seconds == Some(0))
    );
    rescued.put(node("a1", "True"));
    assert!(rescued.writes(40).is_empty());
}

#[test]
fn only_the_oldest_of_too_many_finished_pods_are_collected() {
    let pods = (0..12_502).map(|index| pod(&index.to_string(), -index, json!({"phase": "Succeeded"})));
    let writes = Bench::new("pod-garbage-collector", pods.chain([node("a1", "True")])).writes(0);
    assert_eq!(writes.iter().map(|write| write.key.name.as_str()).collect::<Vec<_>>(), ["12501", "12500"]);
}

#[test]
fn a_disruption_that_never_came_is_taken_back() {
    let mark = json!({"type": "DisruptionTarget", "status": "True", "lastTransitionTime": at(0)});
    let mut bench = Bench::new("disruption-controller", [pod("web", -50, json!({"conditions": [mark]}))]);
    assert!(bench.writes(119).is_empty());
    assert_eq!(bench.new_status(120)["conditions"][0]["status"].text(), "False");
}
