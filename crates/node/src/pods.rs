//! Follows the pods that are bound to this node, and gives each its worker.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::Update;
use futures_util::StreamExt;
use tokio::task::JoinSet;

use crate::Updates;
use crate::site::Site;
use crate::worker::{self, Worker};

pub async fn run(site: &Arc<Site>, mut updates: Updates) {
    let with_volumes = site.volumes.iter().flat_map(|volumes| volumes.pods());
    let mut leftovers: BTreeSet<_> =
        site.records.uids().into_iter().chain(site.runtime.pods()).chain(with_volumes).collect();
    let mut workers = JoinSet::new();
    while let Some(update) = updates.next().await {
        let changed = match update {
            Update::Put(pod) => vec![pod],
            Update::Removed(pod) => {
                site.roster.remove(&pod.uid);
                Vec::new()
            }
            Update::Reset(all) => {
                let present: BTreeSet<_> = all.iter().map(|pod| pod.uid.as_str()).collect();
                site.roster.retain(|uid| present.contains(uid));
                for uid in std::mem::take(&mut leftovers).into_iter().filter(|uid| !present.contains(uid.as_str())) {
                    let site = site.clone();
                    workers.spawn(async move { worker::forget(&site, &uid).await });
                }
                all
            }
        };
        // Every pod that already runs has its claim back before any new one is admitted.
        let new: Vec<_> = changed.into_iter().filter_map(|pod| Worker::new(site, site.roster.put(pod)?)).collect();
        new.into_iter().for_each(|worker| drop(workers.spawn(worker.run())));
        while workers.try_join_next().is_some() {}
    }
}
