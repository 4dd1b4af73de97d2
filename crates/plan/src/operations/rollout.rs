//! Runs the real pool controller, with nodes that only pretend to change.

use std::sync::Arc;
use std::time::Duration;

use berth_api::resource::{MACHINE_CONFIG_POOLS, NODES, PODS};
use berth_api::{JsonExt, Key, Object, find_condition};
use berth_pools::{Pools, Pretend, Settings, forecast};
use berth_view::View;
use serde_json::Value;
use smol_str::SmolStr;

use super::{Ending, drain};
use crate::Blocker;
use crate::base::made;
use crate::stage::Stage;

/// No snapshot says how long a node takes to restart.
const RESTART_SECONDS: (i64, i64) = (5, 300);
/// Longer than any wait of the pool controller, which never comes to rest while a drain is blocked.
const PATIENCE_SECONDS: i64 = 900;
/// A node waits its turn for these reasons only because another is stuck.
const QUEUED: [&str; 5] = ["Queued", "MaxUnavailable", "Zone", "Quorum", "SharedBudget"];

pub fn prepare(view: &View, pool: &SmolStr) -> Vec<Arc<Object>> {
    let edited = |object: &Object, edit: &dyn Fn(&mut Value)| {
        let mut value = object.content();
        edit(&mut value);
        made(&object.key.resource, &value)
    };
    let begin = |pool: &mut Value| {
        if pool["spec"]["configuration"]["name"] == pool["status"]["configuration"]["name"] {
            forecast::change(pool);
        }
        // They would say that it is done before the controller has looked.
        pool["status"].unset("conditions");
    };
    let pool = view.get(&Key::new(MACHINE_CONFIG_POOLS, "", pool.clone())).and_then(|pool| edited(pool, &begin));
    view.list(NODES, "").filter_map(|node| edited(node, &forecast::adopt)).chain(pool).collect()
}

pub fn perform(stage: &mut Stage, pool: &Key) -> Ending {
    let base = stage.base.clone();
    let restart =
        stage.luck.between(RESTART_SECONDS.0, RESTART_SECONDS.1, &mut fastrand::Rng::with_seed(stage.luck.seed));
    let pools = Pools::new(Settings { renders: false, is_upstream: !base.is_berth(), ..Settings::default() });
    stage.enlist(Box::new(pools), &base.deltas);
    stage.enlist(Box::new(Pretend::everywhere(Duration::from_secs(restart.unsigned_abs()))), &base.deltas);
    stage.patience_seconds = PATIENCE_SECONDS;
    let status = |stage: &Stage| stage.view().get(pool).map(|pool| pool.content().unset("status")).unwrap_or_default();
    let mut seen = 0;
    let has_finished = stage.run_until(|stage| {
        let revision = stage.view().get(pool).map_or(0, |pool| pool.revision);
        std::mem::replace(&mut seen, revision) != revision
            && find_condition(&status(stage), "Updated")["status"] == "True"
    });
    let (least, most) = RESTART_SECONDS;
    let mut ending = Ending { at: Some(stage.now()), ..Ending::default() };
    ending.unknowns.push(format!("A node is taken to need {least}s to {most}s to change, and to come back well."));
    if !has_finished {
        ending.blockers = blockers(stage, pool, &status(stage));
    }
    stage.settle();
    ending
}

fn blockers(stage: &Stage, pool: &Key, status: &Value) -> Vec<Blocker> {
    let (queued, stuck): (Vec<_>, Vec<_>) =
        status["waiting"].items().iter().partition(|wait| QUEUED.contains(&wait["reason"].text()));
    let plain = |object: String, node: Option<&str>, cause: &Value| Blocker {
        object,
        node: node.map(Into::into),
        reason: cause["reason"].text().into(),
        by: Vec::new(),
        message: format!("holds up the roll-out: {}", cause["message"].text()),
        certain: true,
    };
    let mut found = Vec::new();
    for wait in if stuck.is_empty() { queued } else { stuck } {
        for pod in wait["pods"].items() {
            let key = Key::new(PODS, pod["namespace"].text(), pod["name"].text());
            found.push(drain::blocker(stage, &key, &pod["hold"], pod["message"].text().into()));
        }
        if wait["pods"].items().is_empty() {
            found.push(plain(wait["node"].text().into(), wait["node"].as_str(), wait));
        }
    }
    if found.is_empty() {
        found.push(plain(format!("MachineConfigPool {}", pool.name), None, find_condition(status, "Updated")));
    }
    found
}
