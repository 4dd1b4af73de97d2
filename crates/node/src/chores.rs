//! Does what `Life::chores` asks for.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use berth_lifecycle::{Chore, Outcome, Pod};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::site::Site;
use crate::{admission, checks, images};

/// They are not tasks of their own, so one that is dropped has stopped before anything else happens.
#[derive(Default)]
pub struct Chores(Vec<(Chore, BoxFuture<'static, Outcome>)>);

impl Chores {
    pub fn keep_to(&mut self, wanted: Vec<Chore>, site: &Arc<Site>, pod: &Arc<Pod>, address: Option<IpAddr>) {
        self.0.retain(|(chore, _)| wanted.contains(chore));
        for chore in wanted {
            if self.0.iter().all(|(begun, _)| *begun != chore) {
                self.0.push((chore.clone(), work(site.clone(), pod.clone(), address, chore).boxed()));
            }
        }
        self.0.shrink_to_fit();
    }

    pub fn poll_next(&mut self, context: &mut Context) -> Poll<Outcome> {
        for position in 0..self.0.len() {
            if let Poll::Ready(outcome) = self.0[position].1.poll_unpin(context) {
                drop(self.0.remove(position));
                return Poll::Ready(outcome);
            }
        }
        Poll::Pending
    }
}

async fn work(site: Arc<Site>, pod: Arc<Pod>, address: Option<IpAddr>, chore: Chore) -> Outcome {
    match chore {
        Chore::Admit { .. } => Outcome::Admitted(admission::admit(&site, &pod).await),
        Chore::Reserve { waits, .. } => Outcome::Reserved(admission::reserve(&site, &pod, waits).await),
        Chore::PrepareVolumes { at } => {
            let Some(volumes) = &site.volumes else { return Outcome::VolumesPrepared(Ok(())) };
            tokio::select! {
                () = site.sleep_until(at) => {}
                () = volumes.changed(&pod.object.uid) => {}
            }
            Outcome::VolumesPrepared(volumes.prepare(&pod.object).await)
        }
        Chore::Fetch { index, image, pull_at } => {
            Outcome::Fetched(index, images::fetch(&site, &pod, index, &image, pull_at).await)
        }
        Chore::Hook { index, id, hook, since } => {
            Outcome::Hooked(index, hook, checks::hook(&site, &id, pod.hook(index, hook, address), since).await)
        }
        Chore::Probe { index, id, watch, started_at } => {
            let (probe, pod) = (pod.probe(index, watch, address), pod.object.clone());
            Outcome::Probed(index, watch, checks::Prober { site: &site, pod, id, watch, probe }.run(started_at).await)
        }
        Chore::Resize { index, id, resources, at } => {
            site.sleep_until(at).await;
            Outcome::Resized(index, site.runtime.resize(&id, resources).await)
        }
        Chore::GuardStorage => loop {
            tokio::time::sleep(site.heartbeat_interval).await;
            let [containers, volumes] = disk_usage(&site, &pod.object.uid).await;
            if let Err(why) = pod.check_storage(&containers, &volumes) {
                return Outcome::OverLimit(why);
            }
        },
    }
}

/// The bytes of a pod on the node's disk, by container and by volume.
pub async fn disk_usage(site: &Site, pod_uid: &str) -> [BTreeMap<String, u64>; 2] {
    let mut containers = BTreeMap::new();
    for run in site.records.running_in(pod_uid) {
        containers.insert(run.id.name.to_string(), site.runtime.disk_usage(&run.id).await);
    }
    match &site.volumes {
        Some(volumes) => [containers, volumes.disk_usage(pod_uid).await],
        None => [containers, BTreeMap::new()],
    }
}
