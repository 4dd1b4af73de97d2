//! A release's levels come in order, whatever interrupts them, and the upgrade ends once the faults do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Poll;

use berth_api::resource::{CONFIG_MAPS, DEPLOYMENTS};
use berth_api::{Change, JsonExt, Key};
use berth_upgrade::{Ground, Refusal, Release, Releases, Upgrader, version_key};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::props::*;
use super::{LONG_GRACE, holds_for_seeds};
use crate::{Verdict, Weather, World, ensure};

const SEEDS: u64 = 12;
const LEVELS: usize = 3;
/// The writes that an upgrader has sent outlive it here, as they do not in a server.
const LAST_WRITE_MILLIS: i64 = 10_000;

/// A registry that is slow, and fails now and then.
struct Shelf {
    releases: BTreeMap<String, Arc<Release>>,
    rng: Mutex<fastrand::Rng>,
    fetched: Mutex<BTreeSet<String>>,
}

impl Releases for Shelf {
    fn fetch(&self, image: &str, _must_fit: bool) -> Poll<Result<Arc<Release>, Refusal>> {
        let mut fetched = self.fetched.lock();
        match self.rng.lock().u8(..4) {
            0 if !fetched.contains(image) => Poll::Pending,
            1 if !fetched.contains(image) => Poll::Ready(Err(Ground::RetrievePayload.because("it is down"))),
            _ => {
                fetched.insert(image.into());
                Poll::Ready(Ok(self.releases[image].clone()))
            }
        }
    }

    fn keep_only(&self, images: &[&str]) {
        self.fetched.lock().retain(|image| images.contains(&image.as_str()));
    }
}

fn image(number: usize) -> String {
    format!("example.test/release@sha256:{number:064}")
}

/// Each level has a Deployment and a ConfigMap, labelled with the level and the release.
fn release(number: usize, rng: &mut fastrand::Rng) -> Arc<Release> {
    let mut files = BTreeMap::from([("release.yaml".to_owned(), format!("version: {number}.0.0").into_bytes())]);
    for level in 0..LEVELS {
        let name = format!("app-{level}");
        let deployment = Template::new(&name).starts_in(rng.i64(0..=5000)).deployment(rng.i64(1..=2));
        for (api_version, kind, mut object) in [("apps/v1", "Deployment", deployment), ("v1", "ConfigMap", json!({}))] {
            let labels = json!({"release": number.to_string(), "level": level.to_string()});
            object.set("apiVersion", api_version);
            object.set("kind", kind);
            object.set("metadata", json!({"name": name, "labels": labels}));
            files.insert(format!("manifests/{level}-{kind}.json"), object.to_string().into_bytes());
        }
    }
    Arc::new(Release::parse(&files, false).unwrap())
}

fn is_rolled_out(deployment: &Value) -> bool {
    let (status, wanted) = (&deployment["status"], &deployment["spec"]["replicas"]);
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == *wanted)
}

/// Nothing of a level is written, and no release is completed, before the level below has been whole and healthy.
fn check_order(changes: impl Iterator<Item = Change>) -> Verdict {
    let mut passed = BTreeSet::new();
    for Change { object, .. } in changes {
        let (value, resource) = (object.value(), object.key.resource.clone());
        let number = |label: &str| object.labels.get(label).and_then(|text| text.parse::<usize>().ok());
        let latest = &value["status"]["history"][0];
        let completed = (1..=2).find(|number| latest["image"] == image(*number) && latest["state"] == "Completed");
        let Some((release, level)) = number("release").zip(number("level")).or(completed.zip(Some(LEVELS))) else {
            continue;
        };
        let has_passed = |kind: &str| level == 0 || passed.contains(&(release, level - 1, kind.into()));
        ensure(has_passed(DEPLOYMENTS) && has_passed(CONFIG_MAPS), || {
            format!("{} reached level {level} of release {release} too early", object.key)
        })?;
        if resource == CONFIG_MAPS || is_rolled_out(&value) {
            passed.insert((release, level, resource));
        }
    }
    Ok(())
}

async fn story(world: &mut World) -> Verdict {
    cluster(world, 2, 1..=1).await?;
    let (_, mut changes) = world.store().feed();
    let releases = (1..=2).map(|number| (image(number), release(number, &mut world.rng))).collect();
    let shelf = Arc::new(Shelf { releases, rng: Mutex::new(world.rng.fork()), fetched: Mutex::default() });
    let start = |world: &World| {
        shelf.keep_only(&[]);
        world.run_as_client(Box::new(Upgrader::new(shelf.clone(), "0.1.0", Key::new(CONFIG_MAPS, "default", "none"))))
    };
    let mut running = start(world);
    world.until(|| ensure(world.value(&version_key()).is_object(), || "there is no ClusterVersion".into())).await?;
    for number in 1..=2 {
        world.patch(&version_key(), json!({"spec": {"desiredUpdate": {"image": image(number)}}})).await?;
        sleep_millis(world.rng.i64(0..=15_000)).await;
        if world.rng.bool() {
            world.note("the upgrader restarts");
            drop(running);
            sleep_millis(LAST_WRITE_MILLIS).await;
            running = start(world);
        }
    }
    world.set_weather(Weather::default());
    let is_done = || {
        let status = world.value(&version_key())["status"].take();
        let latest = &status["history"][0];
        ensure(latest["image"] == image(2) && latest["state"] == "Completed", || status["conditions"].to_string())
    };
    world.until(is_done).await?;
    // With the upgrader still there, which must rest too.
    world.heal().await?;
    let is_new = world.list(DEPLOYMENTS).iter().all(|it| it.labels.get("release").is_some_and(|number| number == "2"));
    ensure(is_new, || "a Deployment of the first release is left".into())?;
    check_order(std::iter::from_fn(|| changes.try_recv().ok()))
}

#[test]
fn an_upgrade_takes_its_levels_in_order_and_ends() {
    holds_for_seeds(SEEDS, LONG_GRACE, story);
}
