//! Keeps the facts current, and wakes the keeper when they change.

use std::sync::Arc;

use berth_api::resource::PODS;
use berth_api::{Client, FieldSelector, Query};
use futures_util::StreamExt;
use futures_util::stream::select_all;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::facts::{RESOURCES, SharedFacts};
use crate::gate::Admission;
use crate::keeper::{Job, Jobs};

pub async fn run(
    client: Arc<dyn Client>,
    facts: SharedFacts,
    mut admissions: UnboundedReceiver<Admission>,
    jobs: Jobs,
) {
    let Ok(own_pods) = FieldSelector::parse(PODS, &format!("spec.nodeName={}", facts.read().node)) else { return };
    let mut updates = select_all(RESOURCES.map(|resource| {
        let fields = if resource == PODS { own_pods.clone() } else { FieldSelector::default() };
        client.follow(Query { fields, ..Query::all(resource) }).map(move |update| (resource, update))
    }));
    loop {
        let job = tokio::select! {
            // A policy that was made before a pod is heard of before that pod is let in.
            biased;
            Some((resource, update)) = updates.next() => facts.write().apply(resource, update).then_some(Job::Refresh),
            Some(admission) = admissions.recv() => {
                if facts.read().policies.is_empty() {
                    admission.reply.send(Ok(())).ok();
                    Some(Job::Refresh)
                } else {
                    Some(Job::Admit(admission))
                }
            }
            else => return,
        };
        if job.is_some_and(|job| jobs.send(job).is_err()) {
            return;
        }
    }
}
