//! The volumes of one pod.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use berth_api::resource::PERSISTENT_VOLUME_CLAIMS;
use berth_api::{JsonExt, Key, Object};
use berth_lifecycle::{Mount, Propagation};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::source::{Plan, Prepared, Reader, Source};
use crate::{Node, atomic, blocking, cannot, keeper, sub_path};

pub struct Tenant {
    pub node: Arc<Node>,
    /// Rings when something that its volumes are made from has changed.
    pub bell: Arc<Notify>,
    state: Mutex<State>,
    /// Held by the work on its files, which goes on when its caller is dropped.
    files: Arc<tokio::sync::Mutex<()>>,
}

struct State {
    pod: Arc<Object>,
    prepared: BTreeMap<String, Prepared>,
    watched: BTreeSet<Key>,
    /// Whether a volume shows a part of the pod that can change.
    shows_pod: bool,
    keeper: Option<AbortHandle>,
    is_closed: bool,
}

pub fn set_up_failure(volume: &str, why: &str) -> String {
    format!("MountVolume.SetUp failed for volume {volume:?} : {why}")
}

impl Tenant {
    pub fn new(node: Arc<Node>, pod: Arc<Object>) -> Self {
        let (prepared, watched) = Default::default();
        let state = State { pod, prepared, watched, shows_pod: false, keeper: None, is_closed: false };
        Self { node, bell: Arc::default(), state: Mutex::new(state), files: Arc::default() }
    }

    pub fn pod(&self) -> Arc<Object> {
        self.state.lock().pod.clone()
    }

    pub fn update(&self, pod: &Arc<Object>) {
        let mut state = self.state.lock();
        if pod.revision > state.pod.revision {
            state.pod = pod.clone();
            if state.shows_pod {
                self.bell.notify_one();
            }
        }
    }

    pub fn watch(&self, key: &Key) {
        let mut state = self.state.lock();
        if !state.is_closed && state.watched.insert(key.clone()) {
            self.node.watches.join(key, &state.pod.uid, &self.bell);
        }
    }

    /// `seen` is the revision that the volume is being made from.
    pub fn watch_pod(&self, seen: &Object) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.shows_pod, true) && state.pod.revision > seen.revision {
            self.bell.notify_one();
        }
    }

    pub async fn await_change(&self) {
        // From then on the bell is the keeper's.
        if self.state.lock().keeper.is_some() {
            std::future::pending::<()>().await;
        }
        self.bell.notified().await;
    }

    pub fn is_prepared(&self, volume: &Value) -> bool {
        self.state.lock().prepared.contains_key(volume["name"].text())
    }

    pub async fn prepare(self: Arc<Self>) -> Result<(), String> {
        let (mut reader, mut plans, mut is_stale) = (Reader::new(&self), Vec::new(), false);
        for (index, volume) in reader.volumes().iter().filter(|(_, volume)| !self.is_prepared(volume)) {
            let name = volume["name"].text();
            plans.push(match reader.plan(*index, volume).await {
                Ok(plan) => plan,
                // What an earlier agent wrote still serves.
                Err(_) if atomic::is_written(&self.node.layout.pod(&reader.pod.uid).in_memory.join(name)) => {
                    is_stale = true;
                    reader.plan_for(volume, Source::Files(None))
                }
                Err(why) => return Err(set_up_failure(name, &why)),
            });
        }
        if plans.is_empty() {
            return Ok(());
        }
        let due = reader.due;
        drop(reader);
        let prepared = self.carry_out(plans).await?;
        let state = &mut *self.state.lock();
        state.prepared.extend(prepared);
        let claims = state.watched.extract_if(.., |key| key.resource == PERSISTENT_VOLUME_CLAIMS).collect();
        self.node.watches.leave(claims, &state.pod.uid);
        if is_stale || state.keeper.is_some() {
            self.bell.notify_one();
        }
        if state.keeper.is_none() && !state.is_closed {
            state.keeper = Some(tokio::spawn(keeper::run(self.clone(), due)).abort_handle());
        }
        Ok(())
    }

    pub async fn carry_out(self: &Arc<Self>, plans: Vec<Plan>) -> Result<Vec<(String, Prepared)>, String> {
        let each = |node: &Node, uid: &str, plan: Plan| match plan.carry_out(node, uid) {
            Ok(prepared) => Ok((plan.name, prepared)),
            Err(why) => Err(set_up_failure(&plan.name, &why)),
        };
        self.on_files(move |node, uid| plans.into_iter().map(|plan| each(node, uid, plan)).collect()).await
    }

    pub async fn mounts(
        self: Arc<Self>,
        container: &Value,
        environment: &BTreeMap<String, String>,
    ) -> Result<Vec<Mount>, String> {
        let (name, wanted) = (container["name"].text(), container["volumeMounts"].items());
        // An ephemeral container may be the first to mount a volume.
        if !wanted.iter().all(|mount| self.is_prepared(mount)) {
            self.clone().prepare().await?;
        }
        let mut mounts = Vec::new();
        for (index, wanted) in wanted.iter().enumerate() {
            let mount = self.mount(wanted, format!("{name}.{index}"), environment).await;
            mounts.push(mount.map_err(|why| format!("volumeMounts[{index}] of container {name:?}: {why}"))?);
        }
        let in_memory = self.node.layout.pod(&self.pod().uid).in_memory;
        for outer in mounts.iter().filter(|mount| mount.source.starts_with(&in_memory)) {
            for inner in &mounts {
                let Ok(path) = Path::new(&inner.target).strip_prefix(&outer.target) else { continue };
                atomic::make_mount_point(&outer.source, path, inner.source.is_dir()).map_err(cannot("create", path))?;
            }
        }
        Ok(mounts)
    }

    async fn mount(
        self: &Arc<Self>,
        wanted: &Value,
        pin_name: String,
        environment: &BTreeMap<String, String>,
    ) -> Result<Mount, String> {
        let volume = self.state.lock().prepared.get(wanted["name"].text()).cloned();
        let Prepared { mut path, read_only } =
            volume.ok_or_else(|| format!("there is no volume {}", wanted["name"]))?;
        if let Some((field, inner)) = sub_path::wanted_by(wanted, environment)? {
            let pin = move |node: &Node, uid: &str| {
                let pin = node.layout.pod(uid).pins().join(pin_name);
                sub_path::pin(&path, Path::new(&inner), &pin).map(|()| pin)
            };
            path = self.on_files(pin).await.map_err(|why| format!("{why}; change its {field}"))?;
        }
        Ok(Mount {
            source: path,
            target: wanted["mountPath"].text().into(),
            read_only: read_only || wanted["readOnly"].flag(),
            recursively_read_only: ["Enabled", "IfPossible"].contains(&wanted["recursiveReadOnly"].text()),
            propagation: match wanted["mountPropagation"].text() {
                "HostToContainer" => Propagation::HostToContainer,
                "Bidirectional" => Propagation::Bidirectional,
                _ => Propagation::None,
            },
        })
    }

    /// Once it returns, nothing more is written for the pod.
    pub async fn close(&self) {
        {
            let state = &mut *self.state.lock();
            state.is_closed = true;
            state.keeper.take().inspect(|keeper| keeper.abort());
            self.node.watches.leave(std::mem::take(&mut state.watched), &state.pod.uid);
        }
        drop(self.files.lock().await);
    }

    async fn on_files<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Node, &str) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let (lock, tenant) = (self.files.clone().lock_owned().await, self.clone());
        if self.state.lock().is_closed {
            return Err("the pod is gone".into());
        }
        blocking(move || {
            let _lock = lock;
            work(&tenant.node, &tenant.pod().uid)
        })
        .await
    }
}
