//! The pods on the drained nodes: which must go, which have gone and how, and which came back.

use std::collections::BTreeMap;

use berth_api::{JsonExt, Key, Object, Time};
use berth_view::{Delta, Pod};
use serde_json::Value;
use smol_str::SmolStr;

use crate::{Departure, Exemption, Hold, Options, Report};

/// One return can be a race with the cordon. A second is not.
const MAX_RETURNS: u32 = 1;
const KILLED_BY_SIGKILL: i64 = 137;

#[derive(Default)]
pub struct Roster {
    pub report: Report,
    residents: BTreeMap<Key, Resident>,
    /// By namespace and owner, the `returns` of the next pod to arrive.
    returns: BTreeMap<(SmolStr, String), u32>,
}

struct Resident {
    uid: SmolStr,
    /// How many pods of its owner were removed, each replacing the last, before it came.
    returns: u32,
    /// When its grace period began. The last deletion moves the pod's own record of that.
    asked_at: Option<Time>,
}

impl Roster {
    pub fn observe(&mut self, options: &Options, delta: &Delta) {
        let key = delta.key();
        let pod = delta.pod.after.as_ref().filter(|pod| pod.node.as_ref().is_some_and(|it| options.nodes.contains(it)));
        if self.residents.get(key).is_some_and(|resident| pod.is_none_or(|pod| pod.uid != resident.uid)) {
            let asked_at = self.residents.remove(key).and_then(|resident| resident.asked_at);
            let killed = asked_at.map(|time| killed_containers(&delta.change.object, time)).unwrap_or_default();
            self.report.waiting.remove(key);
            self.report.gone.push(Departure { pod: key.clone(), killed });
        }
        self.report.left.remove(key);
        let Some(pod) = pod else { return };
        let value = pod.value();
        if let Some(exemption) = exemption(options, pod, &value) {
            return self.exempt(key, exemption);
        }
        let returns = self.returns.get(&lineage(pod)).copied().unwrap_or(0);
        let resident = self.residents.entry(key.clone()).or_insert_with(|| Resident {
            uid: pod.uid.clone(),
            returns,
            asked_at: None,
        });
        let grace_seconds = value["metadata"]["deletionGracePeriodSeconds"].int();
        resident.asked_at = resident.asked_at.or(pod.deletion.map(|end| end.plus_seconds(-grace_seconds)));
        let comes_back = (resident.returns > MAX_RETURNS).then(|| Hold::ComesBack { owner: lineage(pod).1 });
        let objection = missing_consent(options, pod, &value).or(comes_back).filter(|_| pod.is_active());
        let earlier = self.report.waiting.remove(key).filter(|hold| !hold.is_final());
        self.report.waiting.insert(key.clone(), objection.or(earlier).unwrap_or(Hold::NotStarted));
    }

    pub fn exempt(&mut self, key: &Key, exemption: Exemption) {
        self.residents.remove(key);
        self.report.waiting.remove(key);
        self.report.left.insert(key.clone(), exemption);
    }

    /// From now on, a new pod of the same owner counts as this one's return.
    pub fn note_removal(&mut self, pod: &Pod) {
        let next = self.residents.get(&pod.key).map_or(0, |resident| resident.returns + 1);
        let returns = self.returns.entry(lineage(pod)).or_default();
        *returns = next.max(*returns);
    }

    pub fn lacks_consent(&self) -> bool {
        self.report.waiting.values().any(Hold::needs_consent)
    }
}

fn lineage(pod: &Pod) -> (SmolStr, String) {
    let (kind, name) = pod.controller().map_or(("Pod", &pod.key.name), |owner| (owner.kind.as_str(), &owner.name));
    (pod.key.namespace.clone(), format!("{kind} {name}"))
}

fn exemption(options: &Options, pod: &Pod, value: &Value) -> Option<Exemption> {
    if !options.pods.matches(&pod.labels) {
        Some(Exemption::NotSelected)
    } else if value["metadata"]["annotations"]["kubernetes.io/config.mirror"].is_string() {
        Some(Exemption::Mirror)
    } else {
        pod.controller().filter(|owner| owner.kind == "DaemonSet").map(|_| Exemption::DaemonSet)
    }
}

fn missing_consent(options: &Options, pod: &Pod, value: &Value) -> Option<Hold> {
    if pod.controller().is_none() && !options.force {
        return Some(Hold::Unmanaged);
    }
    let volume = value["spec"]["volumes"].items().iter().find(|volume| volume["emptyDir"].is_object())?;
    (!options.delete_emptydir_data).then(|| Hold::LocalData { volume: volume["name"].text().into() })
}

/// Reads a pod's last state. A container that died of SIGKILL before the deletion, or for memory, ignored nothing.
fn killed_containers(pod: &Object, asked_at: Time) -> Vec<SmolStr> {
    let value = pod.value();
    let was_killed = |container: &&Value| {
        let end = &container["state"]["terminated"];
        end["exitCode"] == KILLED_BY_SIGKILL
            && end["reason"] == "Error"
            && Time::of(&end["finishedAt"]) >= Some(asked_at)
    };
    let lists = ["initContainerStatuses", "containerStatuses"].into_iter();
    let containers = lists.flat_map(|list| value["status"][list].items());
    containers.filter(was_killed).map(|container| container["name"].text().into()).collect()
}
