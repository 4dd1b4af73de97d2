//! What scenarios act on: the check's namespace in a cluster, with a record of all that must be undone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_api::resource::{PODS, SERVICE_ACCOUNTS};
use berth_api::{Action, Client, JsonExt, Key, Reason, Status, Write, Written, find_condition};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::RwLock;
use tokio::time::{Instant, sleep};

use super::outcome::Stop;
use super::pods::{LABEL, Pods};
use crate::capture::fetch_json;
use crate::client::Remote;

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Waiting will not help a container that waits for one of these.
const HOPELESS: [&str; 5] =
    ["CrashLoopBackOff", "ErrImageNeverPull", "ErrImagePull", "ImagePullBackOff", "InvalidImageName"];

pub struct Settings {
    pub namespace: String,
    pub image: Option<String>,
    pub disruptive: bool,
    pub timeout: Duration,
    pub slack: Duration,
}

pub struct Stage {
    pub remote: Remote,
    pub pods: Pods,
    settings: Settings,
    pub(super) made: Mutex<Vec<Key>>,
    pub(super) marked_nodes: Mutex<BTreeSet<Key>>,
    /// Shared by the writes in flight, so that the clean-up can wait for them.
    pub(super) writing: Arc<RwLock<()>>,
}

impl std::ops::Deref for Stage {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}

impl Stage {
    pub async fn new(remote: Remote, settings: Settings) -> Result<Self> {
        let pods = Pods::for_cluster(&remote, settings.image.clone()).await.context("cannot read the cluster")?;
        Ok(Self {
            remote,
            pods,
            settings,
            made: Mutex::default(),
            marked_nodes: Mutex::default(),
            writing: Arc::default(),
        })
    }

    pub fn key(&self, resource: &str, name: &str) -> Key {
        Key::new(resource, &self.namespace, name)
    }

    /// It is carried through even if the caller is interrupted.
    pub async fn write(&self, write: Write) -> Result<Written, Status> {
        let (remote, guard) = (self.remote.clone(), self.writing.clone().read_owned().await);
        let task = tokio::spawn(async move { (remote.write(write).await, guard).0 });
        task.await.unwrap_or_else(|error| Err(Reason::InternalError.because(error.to_string())))
    }

    pub async fn create(&self, key: &Key, mut object: Value) -> Result<(), Status> {
        let kind = self.remote.kinds.by_resource(&key.resource).ok_or_else(|| Status::not_found(key))?;
        object.set("apiVersion", kind.api_version.as_str());
        object.set("kind", kind.kind.as_str());
        self.made.lock().push(key.clone());
        self.write(Write::create(key.clone(), object)).await.map(drop)
    }

    pub async fn patch(&self, key: &Key, patch: Value) -> Result<(), Status> {
        let action = Action::Patch(berth_api::Patch::Merge(patch));
        self.write(Write { key: key.clone(), subresource: "", action }).await.map(drop)
    }

    pub async fn evict(&self, pod: &Key) -> Result<(), Status> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": pod.namespace}});
        self.write(Write::create(pod.clone(), eviction).through("eviction")).await.map(drop)
    }

    /// Null if there is no such object.
    pub async fn get(&self, key: &Key) -> Result<Value, Status> {
        Ok(self.remote.get(key).await?.map(|object| object.content()).unwrap_or_default())
    }

    /// `collection` is like `api/v1/pods`, and `name` is the value of the check's label.
    pub async fn labelled(&self, collection: &str, name: &str) -> Result<Vec<Value>, Status> {
        let (root, plural) = collection.rsplit_once('/').unwrap_or_default();
        let path = format!("/{root}/namespaces/{}/{plural}?labelSelector={LABEL}%3D{name}", self.namespace);
        Ok(fetch_json(&self.remote, &path).await?["items"].items().to_vec())
    }

    /// Asks `probe` until it gives something, or `limit` has passed.
    pub async fn within<T>(
        &self,
        limit: Duration,
        probe: impl AsyncFn() -> Result<Option<T>, Stop>,
    ) -> Result<Option<T>, Stop> {
        let start = Instant::now();
        loop {
            let is_last = start.elapsed() >= limit;
            match probe().await? {
                None if !is_last => sleep((start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await,
                found => return Ok(found),
            }
        }
    }

    /// Fails in the name of `subject` unless `probe` gives something before the timeout.
    pub async fn until<T>(
        &self,
        subject: &Key,
        what: &str,
        probe: impl AsyncFn() -> Result<Option<T>, Stop>,
    ) -> Result<T, Stop> {
        let late = || Stop::fail("TimedOut", subject, format!("waited {:?} in vain until {what}", self.timeout));
        self.within(self.timeout, probe).await?.ok_or_else(late)
    }

    /// A pod cannot be created before its namespace has this.
    pub async fn await_service_account(&self) -> Result<(), Stop> {
        let key = self.key(SERVICE_ACCOUNTS, "default");
        self.until(&key, "the namespace has its service account", async || Ok(self.remote.get(&key).await?.map(drop)))
            .await
    }

    /// Creates a pod and waits until it is ready.
    pub async fn start(&self, name: &str, pod: Value) -> Result<Key, Stop> {
        let key = self.key(PODS, name);
        self.create(&key, pod).await?;
        let probe = async || Ok(self.has_started(&self.get(&key).await?)?.then_some(()));
        self.until(&key, &format!("pod {name} is ready"), probe).await?;
        Ok(key)
    }

    /// Fails if it never will.
    pub fn has_started(&self, pod: &Value) -> Result<bool, Stop> {
        let (name, status) = (pod["metadata"]["name"].text(), &pod["status"]);
        let reason = status["containerStatuses"][0]["state"]["waiting"]["reason"].text();
        if HOPELESS.contains(&reason) {
            let message =
                format!("pod {name} cannot start ({reason}); --image must name one that has `sh` and `sleep`");
            return Err(Stop::fail("CannotStart", &self.key(PODS, name), message));
        }
        if status["phase"] == "Failed" {
            return Err(Stop::fail("CannotStart", &self.key(PODS, name), format!("pod {name} has failed")));
        }
        Ok(find_condition(status, "Ready")["status"] == "True")
    }

    /// The time from `start` until the pod is gone. It fails if that is more than `due` and the slack.
    pub async fn await_gone(&self, pod: &Key, start: Instant, due: Duration) -> Result<Duration, Stop> {
        let limit = due + self.slack;
        let probe = async || Ok(self.remote.get(pod).await?.is_none().then(|| start.elapsed()));
        let lingers = || Stop::fail("Lingers", pod, format!("pod {} is still there after {limit:?}", pod.name));
        self.within(limit.saturating_sub(start.elapsed()), probe).await?.ok_or_else(lingers)
    }
}
