//! Judges every commit of a roll-out. It reads raw JSON, and shares no code with the pools.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::{MACHINE_CONFIGS, NODES, PODS};
use berth_api::{Change, JsonExt, Key, Object, Revision, ZONE_LABEL, find_condition};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Duration, Instant};

use crate::{Verdict, ensure};

/// For this long the pools may not know that a node is down.
const NEWS: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Referee {
    /// By pool, how many nodes may be unavailable.
    pub limits: BTreeMap<&'static str, usize>,
    nodes: BTreeMap<Key, Node>,
    /// The pods that have a node.
    pods: BTreeMap<Key, Pod>,
    /// By failing config, how many turns began.
    tries: BTreeMap<String, usize>,
}

#[derive(Clone, Default)]
struct Node {
    value: Value,
    revision: Revision,
    down_since: Option<(Revision, Instant)>,
    /// The pools had seen this revision when they began its turn.
    chosen_at: Revision,
    had_guarded_pod: bool,
}

struct Pod {
    node: String,
    bound_at: Revision,
    is_active: bool,
}

/// The annotation with this name, under any prefix.
pub fn note<'a>(node: &'a Value, name: &str) -> &'a str {
    let mut annotations = node["metadata"]["annotations"].entries();
    annotations.find(|(key, _)| key.rsplit('/').next() == Some(name)).map_or("", |(_, value)| value.text())
}

impl Node {
    fn label(&self, name: &str) -> &str {
        self.value["metadata"]["labels"][name].text()
    }

    fn is_in_turn(&self) -> bool {
        !note(&self.value, "turn").is_empty()
    }
}

impl Referee {
    /// Returns only at a foul.
    pub async fn watch(mut self, objects: Vec<Arc<Object>>, mut changes: UnboundedReceiver<Change>) -> Verdict {
        objects.into_iter().try_for_each(|object| self.judge(&Change::added(object)))?;
        while let Some(change) = changes.recv().await {
            self.judge(&change).map_err(|why| format!("{}: {why}", change.object.key))?;
        }
        Err("the store has gone".into())
    }

    fn judge(&mut self, change: &Change) -> Verdict {
        let object = &change.object;
        match object.key.resource.as_str() {
            NODES => return self.judge_node(object),
            PODS if change.removed => drop(self.pods.remove(&object.key)),
            PODS => {
                if let Some(node) = object.value()["spec"]["nodeName"].as_str() {
                    let bound = Pod { node: node.into(), bound_at: object.revision, is_active: true };
                    self.pods.entry(object.key.clone()).or_insert(bound).is_active = !object.is_deleting();
                }
            }
            MACHINE_CONFIGS if object.value().to_string().contains("simulated/fail") => {
                self.tries.entry(object.key.name.to_string()).or_default();
            }
            _ => {}
        }
        Ok(())
    }

    fn judge_node(&mut self, object: &Object) -> Verdict {
        let before = self.nodes.remove(&object.key).unwrap_or_default();
        let mut node = Node { value: object.value(), revision: object.revision, ..before.clone() };
        let is_cordoned = node.value["spec"]["unschedulable"].flag();
        let is_down = is_cordoned || find_condition(&node.value["status"], "Ready")["status"] != "True";
        node.down_since = before.down_since.or(Some((object.revision, Instant::now()))).filter(|_| is_down);
        ensure(is_cordoned || object.labels.get("held").is_none(), || "someone else's cordon was lifted".into())?;

        let begins = node.is_in_turn() && !before.is_in_turn();
        node.chosen_at = if begins { before.revision } else { before.chosen_at };
        let mut pods = self.pods.values().filter(|pod| pod.node == object.key.name && pod.bound_at <= node.chosen_at);
        if note(&node.value, "lastAppliedDrain").starts_with("drain-") {
            ensure(is_cordoned && pods.next().is_none(), || "it may restart, but is not drained".into())?;
        } else if begins {
            node.had_guarded_pod = pods.any(|pod| pod.is_active);
            self.judge_turn(&node)?;
        }
        self.nodes.insert(object.key.clone(), node);
        Ok(())
    }

    fn judge_turn(&mut self, node: &Node) -> Verdict {
        ensure(!note(&node.value, "state").is_empty(), || "it does not accept configuration, and is drained".into())?;
        let (pool, most) = (node.label("pool"), self.limits[node.label("pool")]);
        let (peers, strangers): (Vec<_>, Vec<_>) = self.nodes.values().partition(|other| other.label("pool") == pool);
        let is_known = |(revision, time): (Revision, Instant)| revision <= node.chosen_at || time.elapsed() > NEWS;
        let down = peers.iter().filter(|peer| peer.is_in_turn() || peer.down_since.is_some_and(is_known)).count();
        ensure(down < most, || format!("it is taken while {down} of {pool} are unavailable, where {most} may be"))?;
        let is_elsewhere = |peer: &&Node| peer.is_in_turn() && peer.label(ZONE_LABEL) != node.label(ZONE_LABEL);
        ensure(!peers.iter().any(is_elsewhere), || "two zones are taken at once".into())?;
        let competes = |other: &&Node| other.is_in_turn() && other.had_guarded_pod && node.had_guarded_pod;
        ensure(!strangers.iter().any(competes), || "two pools compete for a budget of one pod".into())?;
        let Some(tries) = self.tries.get_mut(note(&node.value, "desiredConfig")) else { return Ok(()) };
        *tries += 1;
        ensure(*tries <= most, || "a config goes on after it has failed".into())
    }
}
