//! Lets this node's built-in volumes go once they are deleted, and erases the data of those whose policy says so.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_api::resource::PERSISTENT_VOLUMES;
use berth_api::{Labels, Notice, Object, Query, Selector, Update, Write};
use berth_view::storage::{DATA_FINALIZER, NODE_LABEL, PROVISIONER, Volume, node_label};
use futures_util::StreamExt;
use serde_json::json;

use crate::{Node, blocking, persistent};

const RETRY_PAUSE: Duration = Duration::from_secs(15);

pub async fn run(node: &Arc<Node>) {
    let labels = Selector::exactly(&Labels::from_iter([(NODE_LABEL, node_label(&node.machine.name))]));
    let mut updates = node.client.follow(Query { labels, ..Query::all(PERSISTENT_VOLUMES) });
    let (mut held, mut has_failed) = (BTreeMap::new(), false);
    loop {
        let entry = |volume: Arc<Object>| (volume.key.clone(), volume);
        tokio::select! {
            update = updates.next() => match update {
                Some(Update::Reset(volumes)) => held = volumes.into_iter().map(entry).collect(),
                Some(Update::Put(volume)) => held.extend([entry(volume)]),
                Some(Update::Removed(volume)) => drop(held.remove(&volume.key)),
                None => return,
            },
            () = node.vacated.notified() => {}
            () = tokio::time::sleep(RETRY_PAUSE), if has_failed => {}
        }
        held.retain(|_, volume| volume.is_deleting() && volume.has_finalizer(DATA_FINALIZER));
        has_failed = false;
        for volume in held.values().cloned().collect::<Vec<_>>() {
            match let_go(node, &volume).await {
                Ok(true) => drop(held.remove(&volume.key)),
                Ok(false) => {}
                Err(why) => {
                    has_failed = true;
                    let notice = Notice::warning(&volume, "VolumeFailedDelete", why);
                    notice.record(node.client.as_ref(), PROVISIONER, node.clock.now()).await.ok();
                }
            }
        }
    }
}

/// Returns false if it is still in use.
async fn let_go(node: &Arc<Node>, seen: &Object) -> Result<bool, String> {
    // Afresh, since its policy may have changed to Retain while this node was busy or cut off.
    let current = node.client.get(&seen.key).await.map_err(|status| status.to_string())?;
    let Some(volume) = current.filter(|it| it.uid == seen.uid).map(|it| Volume::of(&it)) else { return Ok(true) };
    if volume.phase() == "Bound" || volume.home() != Some(&node.machine.name) {
        return Ok(false);
    }
    let is_doomed = volume.reclaim_policy() == "Delete" && volume.phase() == "Released";
    if let Some(handle) = persistent::handle_of(&volume).filter(|_| is_doomed) {
        let (node, handle) = (node.clone(), handle.to_owned());
        let erase =
            move || persistent::erase(&node, &handle).map_err(|error| format!("cannot erase its data: {error}"));
        if !blocking(erase).await? {
            return Ok(false);
        }
    }
    let others: Vec<_> = volume.finalizers.iter().filter(|name| *name != DATA_FINALIZER).collect();
    match node.client.write(Write::amend(&volume, json!({"metadata": {"finalizers": others}}))).await {
        Ok(_) => Ok(true),
        // The watch brings the change that won.
        Err(status) if status.is_race() => Ok(false),
        Err(status) => Err(status.to_string()),
    }
}
