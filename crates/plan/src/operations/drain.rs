//! Runs the real drain, and reads what holds it up.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::resource::BUDGETS;
use berth_api::{Change, JsonExt, Key, Object, Write};
use berth_drain::{Drain, Options, Outcome, Report};
use berth_view::{Decider, Delta, Shared, Transition, View};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::Ending;
use crate::reading::is_undecided;
use crate::stage::{Pace, Stage, Tardy};
use crate::text::some_of;
use crate::{Blocker, Staying};

pub fn perform(stage: &mut Stage, options: &Options) -> Ending {
    let mut ending = Ending { blockers: objections(stage, options), ..Ending::default() };
    // Consent is taken as given, so that what would block next is found too.
    let options = Options { force: true, delete_emptydir_data: true, deadline: None, ..options.clone() };
    let mut turns = vec![options.nodes.clone()];
    // kubectl cordons all the nodes and then drains one at a time. `berth drain` takes them together.
    if !stage.base.is_berth() && !options.surge && stage.luck.pace != Pace::Fast {
        turns = options.nodes.iter().map(|node| BTreeSet::from([node.clone()])).collect();
        let nodes = options.nodes.iter().filter_map(|node| stage.view().get(&Key::node(node.clone())));
        let cordons: Vec<_> = nodes.map(|node| Write::amend(node, json!({"spec": {"unschedulable": true}}))).collect();
        cordons.into_iter().for_each(|cordon| drop(stage.write(cordon, Default::default())));
    }
    for nodes in turns {
        let initial = residents(stage.view(), &nodes);
        let drain = Shared::new(Drain::new(Options { nodes, ..options.clone() }));
        stage.enlist(Box::new(Tardy::new(drain.clone(), stage.luck, (100, 0))), &initial);
        stage.run_until(|stage| drain.lock().outcome(stage.now()) == Some(Outcome::Drained));
        // The command has ended, and leaves alone whatever arrives later.
        let ended = std::mem::replace(&mut *drain.lock(), Drain::new(Options::default()));
        ending.blockers.extend(blockers(stage, ended.report()));
        let left = ended.report().left.iter();
        ending.staying.extend(left.map(|(pod, why)| Staying { pod: pod.full_name(), message: why.to_string() }));
    }
    ending.at = Some(stage.now());
    stage.settle();
    ending
}

/// The pods that need a flag which was not given.
fn objections(stage: &Stage, options: &Options) -> Vec<Blocker> {
    let (view, mut found) = (stage.view(), Vec::new());
    // A pod shows only its first objection, so each flag is asked about alone.
    for options in
        [Options { delete_emptydir_data: true, ..options.clone() }, Options { force: true, ..options.clone() }]
    {
        let (initial, mut drain) = (residents(view, &options.nodes), Drain::new(options));
        initial.iter().for_each(|delta| drain.observe(view, delta, &mut Vec::new()));
        let mut report = drain.report().clone();
        report.waiting.retain(|_, hold| hold.needs_consent());
        found.extend(blockers(stage, &report));
    }
    found
}

/// All that a drain needs to have seen: its nodes and their pods.
fn residents(view: &View, nodes: &BTreeSet<SmolStr>) -> Vec<Delta> {
    let pods = nodes.iter().flat_map(|node| view.pods_on(node)).map(|pod| pod.key.clone());
    let objects = nodes.iter().cloned().map(Key::node).chain(pods).filter_map(|key| view.get(&key));
    let delta = |object: &Arc<Object>| {
        let pod = view.pod(&object.key).cloned();
        let node = view.node(&object.key.name).filter(|_| pod.is_none()).cloned();
        Delta {
            change: Change::added(object.clone()),
            pod: Transition { before: None, after: pod },
            node: Transition { before: None, after: node },
        }
    };
    objects.map(delta).collect()
}

fn blockers(stage: &Stage, report: &Report) -> Vec<Blocker> {
    report.waiting.iter().map(|(pod, hold)| blocker(stage, pod, &json!(hold), hold.to_string())).collect()
}

/// `hold` is a `Hold` as JSON, which is how a pool reports it.
pub fn blocker(stage: &Stage, pod: &Key, hold: &Value, mut message: String) -> Blocker {
    let (view, reason) = (stage.view(), hold["reason"].text());
    let single = ["budget", "node", "deployment", "owner", "volume"].map(|field| &hold[field]);
    let names = single.into_iter().chain(hold["budgets"].items()).chain(hold["finalizers"].items());
    // kubectl removes only the pods that it found at first.
    let mut certain = reason != "ComesBack" || stage.base.is_berth();
    if let Some(budget) = view.budget(&pod.sibling(BUDGETS, hold["budget"].text())) {
        let covered = budget.spec.selector.iter().flat_map(|selector| view.pods_matching(&pod.namespace, selector));
        let unready: Vec<_> = covered.filter(|other| other.is_active() && !other.is_healthy()).collect();
        certain = !unready.iter().any(|other| is_undecided(stage, other).is_some());
        let (pending, sick): (Vec<_>, Vec<_>) = unready.into_iter().partition(|other| other.node.is_none());
        for (pods, state) in [(pending, "Pending"), (sick, "not ready")].into_iter().filter(|it| !it.0.is_empty()) {
            message += &format!("; {state}: {}", some_of(pods.iter().map(|it| &it.key.name)));
        }
    }
    Blocker {
        object: pod.full_name(),
        node: view.pod(pod).and_then(|pod| pod.node.clone()),
        reason: reason.into(),
        by: names.filter_map(Value::as_str).map(Into::into).collect(),
        message,
        certain,
    }
}
