//! Watches what the machine has left. When it runs low, it frees images, and then evicts pods one at a time.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use berth_api::{Key, Notice, Object, Time};
use berth_lifecycle::Gauge;
use berth_view::Shape;

use crate::admission::CRITICAL_PRIORITY;
use crate::machine::{Reading, read};
use crate::site::Site;

/// Lets what an evicted pod held be freed before the next one is chosen.
const EVICTION_PAUSE: Duration = Duration::from_secs(2);
/// A pod that will not stop holds up the checks no longer than this.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
/// A condition outlasts its cause by this many checks, so that it does not flap.
const CALM_CHECKS: u32 = 3;
/// With less of the disk free than the first, unused images go until the second is.
const IMAGE_PERCENTS: (u64, u64) = (15, 20);
const IMAGE_PAUSE_SECONDS: i64 = 300;

/// While all is well, a check reads only a few numbers from the kernel.
pub async fn run(site: &Site) {
    let (mut calm_checks, mut collect_at) = (0, Time::default());
    loop {
        if site.clock.now() >= collect_at || lows(site).iter().any(|(gauge, ..)| is_about_disk(*gauge)) {
            collect_images(site).await;
            collect_at = site.clock.now().plus_seconds(IMAGE_PAUSE_SECONDS);
        }
        let lows = lows(site);
        calm_checks = if lows.is_empty() { CALM_CHECKS.min(calm_checks + 1) } else { 0 };
        if !lows.is_empty() || calm_checks == CALM_CHECKS {
            let gauges: Vec<_> = lows.iter().map(|(gauge, ..)| *gauge).collect();
            site.pressure.send_if_modified(|shown| std::mem::replace(shown, gauges.clone()) != gauges);
        }
        let is_evicting = match lows.first() {
            Some((gauge, reading, floor)) => evict_one(site, *gauge, reading, *floor).await,
            None => false,
        };
        if is_evicting {
            // Nothing of a pod is freed before it has stopped, so the pause runs from then.
            tokio::time::timeout(STOP_PATIENCE, await_evicted(site)).await.ok();
        }
        tokio::time::sleep(if is_evicting { EVICTION_PAUSE } else { site.heartbeat_interval }).await;
    }
}

async fn await_evicted(site: &Site) {
    loop {
        let released = site.roster.room.notified();
        if site.roster.residents().iter().all(|(order, _)| order.eviction.is_none()) {
            return;
        }
        released.await;
    }
}

fn is_about_disk(gauge: Gauge) -> bool {
    matches!(gauge, Gauge::Disk | Gauge::Inodes)
}

/// The gauges that are below their floors, with those floors.
fn lows(site: &Site) -> Vec<(Gauge, Reading, u64)> {
    let thresholds = &site.machine.thresholds;
    let low = |gauge| {
        let reading = read(gauge, &site.machine)?;
        let floor = thresholds.floor(gauge, reading.capacity);
        (reading.available < floor).then_some((gauge, reading, floor))
    };
    thresholds.gauges().filter_map(low).collect()
}

async fn collect_images(site: &Site) {
    let Some(Reading { available, capacity }) = read(Gauge::Disk, &site.machine) else { return };
    let (floor, share) = (site.machine.thresholds.floor(Gauge::Disk, capacity), |percent| capacity / 100 * percent);
    let wanted = match available < floor.max(share(IMAGE_PERCENTS.0)) {
        _ if lows(site).iter().any(|(gauge, ..)| *gauge == Gauge::Inodes) => u64::MAX,
        true => floor.max(share(IMAGE_PERCENTS.1)) - available,
        false => return,
    };
    if site.runtime.collect_images(wanted).await > 0 {
        site.has_new_images.store(true, Ordering::Relaxed);
    }
}

/// Returns whether a pod is on its way out. First go those that use more than they requested, and among equals those
/// of the lowest priority, and then those that are furthest over.
async fn evict_one(site: &Site, gauge: Gauge, reading: &Reading, floor: u64) -> bool {
    let residents = site.roster.residents();
    if residents.iter().any(|(order, _)| order.eviction.is_some()) {
        return true;
    }
    let mut candidates = Vec::new();
    for (order, shape) in residents.into_iter().filter(|(_, shape)| shape.priority < CRITICAL_PRIORITY) {
        let used = usage(site, &order.pod, gauge).await;
        candidates.push((order.pod, shape, used));
    }
    let requested = |shape: &Shape| shape.requests.get(gauge.resource()).unsigned_abs();
    let rank = |(_, shape, used): &(Arc<Object>, Arc<Shape>, u64)| {
        (*used <= requested(shape), shape.priority, Reverse(i128::from(*used) - i128::from(requested(shape))))
    };
    let Some((pod, shape, used)) = candidates.into_iter().min_by_key(rank) else { return false };
    let (resource, available) = (gauge.resource(), reading.available);
    let mut message =
        format!("The node was low on resource: {resource}. Threshold quantity: {floor}, available: {available}.");
    if matches!(gauge, Gauge::Memory | Gauge::Disk) {
        message += &format!(
            " The pod was using {used} bytes, and its resources.requests.{resource} come to {}.",
            requested(&shape)
        );
    }
    site.roster.evict(&pod.uid, &message);
    let key = Key::node(site.machine.name.clone());
    if let Ok(Ok(Some(node))) = tokio::time::timeout(EVICTION_PAUSE, site.client.get(&key)).await {
        site.report(Notice::warning(&node, "EvictionThresholdMet", format!("Attempting to reclaim {resource}")));
    }
    true
}

async fn usage(site: &Site, pod: &Object, gauge: Gauge) -> u64 {
    match gauge {
        Gauge::Memory => {
            let mut bytes = 0;
            for run in site.records.running_in(&pod.uid) {
                bytes += site.runtime.usage(&run.id).await.map_or(0, |usage| usage.memory_bytes);
            }
            bytes
        }
        Gauge::Disk | Gauge::Inodes => {
            crate::chores::disk_usage(site, &pod.uid).await.iter().flat_map(|it| it.values()).sum()
        }
        Gauge::Processes => 0,
    }
}
