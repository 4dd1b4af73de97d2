//! Stands between the driver and a decider, to judge each decision by the view that it was made on.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use berth_api::resource::{NODES, PODS};
use berth_api::{Action, JsonExt, Key};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::Value;

use super::placement::{Cluster, depends_on_others};
use crate::Verdict;
use crate::stage::Stage;

pub struct Watched {
    decider: Box<dyn Decider>,
    stage: Arc<Stage>,
    /// The nodes of bindings that have neither failed nor shown in the view.
    promises: BTreeMap<Key, String>,
}

impl Watched {
    pub fn boxed(decider: Box<dyn Decider>, stage: Arc<Stage>) -> Box<dyn Decider> {
        Box::new(Self { decider, stage, promises: BTreeMap::new() })
    }

    /// The driver would log a panic and go on.
    fn call<T: Default>(&mut self, key: &Key, work: impl FnOnce(&mut dyn Decider) -> T) -> T {
        catch_unwind(AssertUnwindSafe(|| work(self.decider.as_mut()))).unwrap_or_else(|_| {
            self.stage.require(Err(format!("{} panicked on {key}", self.decider.name())));
            T::default()
        })
    }

    fn check_binding(&self, view: &View, key: &Key, node: &str) -> Verdict {
        let (pod, mut pods) = (view.get(key).map(|pod| pod.value()).unwrap_or_default(), Vec::new());
        let nodes = view.list(NODES, "").filter(|other| other.key.name == node || depends_on_others(&pod));
        let nodes: Vec<Value> = nodes.map(|node| node.value()).collect();
        for other in view.list(PODS, &key.namespace).filter(|_| depends_on_others(&pod)) {
            let mut value = other.value();
            value["spec"].or_set("nodeName", self.promises.get(&other.key).cloned());
            pods.push(value);
        }
        let cluster = Cluster { nodes: nodes.iter().collect(), pods: pods.iter().collect() };
        cluster.check_choice(&pod, node).map_err(|why| format!("bad binding of {key}: {why}"))
    }
}

impl Decider for Watched {
    fn name(&self) -> &'static str {
        self.decider.name()
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        if delta.pod.after.as_ref().is_none_or(|pod| pod.node.is_some()) {
            self.promises.remove(delta.key());
        }
        self.call(delta.key(), |decider| decider.observe(view, delta, due));
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        if self.stage.step(key).is_err() {
            return Decision::default();
        }
        let decision = self.call(key, |decider| decider.decide(key, context));
        for write in decision.steps.iter().map(|step| &step.write) {
            if let ("binding", Action::Create(binding)) = (write.subresource, &write.action) {
                let node = binding["target"]["name"].text();
                self.stage.require(self.check_binding(context.view, &write.key, node));
                self.promises.insert(write.key.clone(), node.into());
            }
        }
        decision
    }

    fn priority(&self, view: &View, key: &Key) -> i32 {
        self.decider.priority(view, key)
    }

    fn failed(&mut self, key: &Key, due: &mut Vec<Key>) {
        self.promises.remove(key);
        self.call(key, |decider| decider.failed(key, due));
    }
}
