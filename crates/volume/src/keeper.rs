//! Keeps the files of a pod's volumes current. When it cannot, they stay as they are.

use std::sync::Arc;
use std::time::Duration;

use berth_api::{JsonExt, Notice, Time};

use crate::source::{PROJECTED, Reader};
use crate::tenant::{Tenant, set_up_failure};

/// Timers stand still while a machine is suspended, and the life of a token does not.
const LONGEST_SLEEP: Duration = Duration::from_secs(300);

pub async fn run(tenant: Arc<Tenant>, mut due: Option<Time>) {
    let mut reported = None;
    loop {
        let pause = due.map(|due| due.since(tenant.node.clock.now()).min(LONGEST_SLEEP));
        tokio::select! {
            () = tenant.bell.notified() => {}
            () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {
                if due > Some(tenant.node.clock.now()) {
                    continue;
                }
            }
        }
        // Boxed, so that a keeper is small while it waits.
        due = Box::pin(refresh(&tenant, &mut reported)).await;
    }
}

/// Returns when to do it again.
async fn refresh(tenant: &Arc<Tenant>, reported: &mut Option<String>) -> Option<Time> {
    let (mut reader, mut failure) = (Reader::new(tenant), None);
    for (index, volume) in reader.volumes() {
        if !tenant.is_prepared(&volume) || PROJECTED.iter().all(|kind| volume[kind].is_null()) {
            continue;
        }
        let outcome = match reader.plan(index, &volume).await {
            Ok(plan) => tenant.carry_out(vec![plan]).await.map(drop).inspect_err(|_| reader.retry_soon()),
            Err(why) => Err(set_up_failure(volume["name"].text(), &why)),
        };
        failure = failure.or(outcome.err());
    }
    if let Some(why) = failure.as_ref().filter(|_| failure != *reported && !reader.pod.is_deleting()) {
        let Reader { node, pod, .. } = &reader;
        Notice::warning(pod, "FailedMount", why).record(node.client.as_ref(), "kubelet", node.clock.now()).await.ok();
    }
    *reported = failure;
    reader.due
}
