//! Runs many agents in one process. They share one watch of nodes and one of pods, so a change costs the same however
//! many there are.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::{NODES, PODS};
use berth_api::{Client, Object, Query, Update};
use futures_util::{StreamExt, stream};
use smol_str::SmolStr;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use crate::{Agent, Updates};

/// Runs for ever.
pub async fn run_together(client: Arc<dyn Client>, agents: Vec<Agent>) {
    let (mut nodes, mut pods, mut running) = (Routes::default(), Routes::default(), JoinSet::new());
    for agent in agents {
        let (node, pods) = (nodes.add(&agent.machine.name), pods.add(&agent.machine.name));
        running.spawn(Arc::new(agent).run_on(node, pods));
    }
    tokio::join!(
        nodes.deliver(client.follow(Query::all(NODES)), |node| node.key.name.clone()),
        pods.deliver(client.follow(Query::all(PODS)), |pod| pod.selected("spec.nodeName").into()),
    );
}

/// By node name.
#[derive(Default)]
struct Routes(BTreeMap<SmolStr, UnboundedSender<Update>>);

impl Routes {
    fn add(&mut self, node: &SmolStr) -> Updates {
        let (sender, mut receiver) = unbounded_channel();
        self.0.insert(node.clone(), sender);
        stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
    }

    /// An object never moves from one node to another, so no agent needs to hear that one has left.
    async fn deliver(&self, mut updates: Updates, node_of: fn(&Object) -> SmolStr) {
        while let Some(update) = updates.next().await {
            match update {
                Update::Put(ref object) | Update::Removed(ref object) => {
                    if let Some(route) = self.0.get(&node_of(object)) {
                        route.send(update).ok();
                    }
                }
                Update::Reset(all) => {
                    let mut shares = BTreeMap::<_, Vec<_>>::new();
                    all.into_iter().for_each(|object| shares.entry(node_of(&object)).or_default().push(object));
                    for (node, route) in &self.0 {
                        route.send(Update::Reset(shares.remove(node).unwrap_or_default())).ok();
                    }
                }
            }
        }
    }
}
