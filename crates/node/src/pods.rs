//! Follows the pods that are bound to this node, and gives each its worker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use berth_api::{Object, Update};
use futures_util::StreamExt;
use smol_str::SmolStr;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::{Agent, Updates, worker};

struct Pods<'a> {
    agent: &'a Arc<Agent>,
    /// Dropping a sender tells its worker that the pod is gone.
    senders: BTreeMap<SmolStr, watch::Sender<Arc<Object>>>,
    workers: JoinSet<()>,
}

pub async fn run(agent: &Arc<Agent>, mut updates: Updates) {
    let mut pods = Pods { agent, senders: BTreeMap::new(), workers: JoinSet::new() };
    let mut leftovers: BTreeSet<_> = agent.records.uids().into_iter().chain(agent.runtime.pods()).collect();
    while let Some(update) = updates.next().await {
        match update {
            Update::Put(pod) => pods.put(pod),
            Update::Removed(pod) => drop(pods.senders.remove(&pod.uid)),
            Update::Reset(all) => {
                let present: BTreeSet<_> = all.iter().map(|pod| pod.uid.clone()).collect();
                pods.senders.retain(|uid, _| present.contains(uid));
                all.into_iter().for_each(|pod| pods.put(pod));
                for uid in std::mem::take(&mut leftovers).into_iter().filter(|uid| !present.contains(uid.as_str())) {
                    let agent = agent.clone();
                    pods.workers.spawn(async move { worker::forget(&agent, &uid).await });
                }
            }
        }
        while pods.workers.try_join_next().is_some() {}
    }
}

impl Pods<'_> {
    fn put(&mut self, pod: Arc<Object>) {
        if let Some(sender) = self.senders.get(&pod.uid) {
            sender.send_replace(pod);
        } else {
            let (sender, receiver) = watch::channel(pod.clone());
            self.senders.insert(pod.uid.clone(), sender);
            self.workers.spawn(worker::run(self.agent.clone(), receiver));
        }
    }
}
