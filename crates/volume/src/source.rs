//! What a volume of a pod is made from, and how it is made.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_api::{JsonExt, Key, Object, Quantity, Time};
use serde_json::Value;

use crate::atomic::{self, Files};
use crate::layout::{PodFolders, mark};
use crate::persistent::{self, Storage};
use crate::tenant::Tenant;
use crate::{Node, cannot, folders, host_path, mounting, tree};

/// The kinds of volume that show objects of the cluster as files.
pub const PROJECTED: [&str; 4] = ["configMap", "secret", "downwardAPI", "projected"];
const RETRY_SECONDS: i64 = 10;

pub enum Source {
    Scratch,
    Memory {
        bytes: i64,
    },
    /// `field` is what to change if it is not as `kind` says.
    Host {
        path: PathBuf,
        kind: String,
        field: String,
    },
    /// `None` keeps the files that are there.
    Files(Option<Files>),
    Local {
        path: PathBuf,
        filesystem: Option<String>,
        options: Vec<String>,
        field: String,
    },
    BuiltIn(Storage),
}

/// One volume of a pod, with all that it needs from the cluster.
pub struct Plan {
    pub name: String,
    pub source: Source,
    pub read_only: bool,
    pub group: Option<u32>,
    pub only_on_root_mismatch: bool,
}

#[derive(Clone)]
pub struct Prepared {
    pub path: PathBuf,
    pub read_only: bool,
}

/// Reads what the volumes of one pod are made from.
pub struct Reader<'a> {
    pub tenant: &'a Tenant,
    pub node: &'a Node,
    pub pod: Arc<Object>,
    pub document: Value,
    /// When to read again, even if nothing changes.
    pub due: Option<Time>,
}

impl<'a> Reader<'a> {
    pub fn new(tenant: &'a Tenant) -> Self {
        let pod = tenant.pod();
        Self { tenant, node: &tenant.node, document: pod.content(), pod, due: None }
    }

    pub fn spec(&self) -> &Value {
        &self.document["spec"]
    }

    pub fn containers(&self) -> impl Iterator<Item = &Value> {
        ["initContainers", "containers", "ephemeralContainers"].iter().flat_map(|list| self.spec()[list].items())
    }

    /// Those that a container mounts, each with its place in `spec.volumes`. Others are not set up, as in Kubernetes.
    pub fn volumes(&self) -> Vec<(usize, Value)> {
        let mounts: Vec<_> = self.containers().flat_map(|container| container["volumeMounts"].items()).collect();
        let is_mounted = |volume: &Value| mounts.iter().any(|mount| mount["name"] == volume["name"]);
        let volumes = self.spec()["volumes"].items().iter().enumerate();
        volumes.filter(|(_, volume)| is_mounted(volume)).map(|(index, volume)| (index, volume.clone())).collect()
    }

    pub fn group(&self) -> Option<u32> {
        self.spec()["securityContext"]["fsGroup"].as_u64().and_then(|group| group.try_into().ok())
    }

    pub async fn plan(&mut self, index: usize, volume: &Value) -> Result<Plan, String> {
        let name = volume["name"].text();
        let (kind, settings) = volume.entries().find(|(key, _)| *key != "name").ok_or("it has no source")?;
        let field = format!("spec.volumes[{index}].{kind}");
        let source = match kind.as_str() {
            "emptyDir" => self.empty_dir(settings, &field)?,
            "hostPath" => Source::host(settings, field),
            "persistentVolumeClaim" | "ephemeral" => self.claimed(name, settings, &field).await?,
            kind if PROJECTED.contains(&kind) => Source::Files(Some(self.files(name, kind, settings, &field).await?)),
            kind => return Err(format!("berth does not support {kind} volumes; change {field}")),
        };
        Ok(self.plan_for(volume, source))
    }

    pub fn plan_for(&self, volume: &Value, source: Source) -> Plan {
        Plan {
            name: volume["name"].text().into(),
            read_only: matches!(source, Source::Files(_)) || volume["persistentVolumeClaim"]["readOnly"].flag(),
            source,
            group: self.group(),
            only_on_root_mismatch: self.spec()["securityContext"]["fsGroupChangePolicy"] == "OnRootMismatch",
        }
    }

    pub async fn get(&mut self, key: &Key) -> Result<Option<Arc<Object>>, String> {
        let outcome = self.node.client.get(key).await;
        outcome.map_err(|status| format!("cannot read {key}: {status}")).inspect_err(|_| self.retry_soon())
    }

    /// Like `get`, and the pod hears of every later change.
    pub async fn watch(&mut self, key: &Key) -> Result<Option<Arc<Object>>, String> {
        self.tenant.watch(key);
        self.get(key).await
    }

    pub fn retry_soon(&mut self) {
        self.read_again_by(self.node.clock.now().plus_seconds(RETRY_SECONDS));
    }

    pub fn read_again_by(&mut self, time: Time) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    fn empty_dir(&self, settings: &Value, field: &str) -> Result<Source, String> {
        let bytes = |amount: &Value| Quantity::of(amount).map(Quantity::units).filter(|bytes| *bytes > 0);
        let limit = |holder: &Value| bytes(&holder["resources"]["limits"]["memory"]);
        match settings["medium"].text() {
            "" => Ok(Source::Scratch),
            "Memory" => {
                let containers = ["initContainers", "containers"].iter().flat_map(|list| self.spec()[list].items());
                let sum = containers.map(limit).try_fold(0_i64, |sum, limit| Some(sum.saturating_add(limit?)));
                let bounds = [bytes(&settings["sizeLimit"]), limit(self.spec()).or(sum)];
                Ok(Source::Memory {
                    bytes: bounds.into_iter().flatten().fold(self.node.machine.memory_bytes, i64::min),
                })
            }
            medium => Err(format!("berth does not support the medium {medium}; change {field}.medium")),
        }
    }
}

impl Source {
    pub fn host(settings: &Value, field: String) -> Self {
        Self::Host { path: settings["path"].text().into(), kind: settings["type"].text().into(), field }
    }
}

impl Plan {
    /// It may be repeated.
    pub fn carry_out(&self, node: &Node, pod_uid: &str) -> Result<Prepared, String> {
        let (pod, name) = (node.layout.pod(pod_uid), &self.name);
        let path = match &self.source {
            Source::Scratch => {
                let path = pod.scratch().join(name);
                folders::ensure_on_disk(&path, self.group).map(|()| path)?
            }
            Source::Memory { bytes } => {
                let path = pod.mounts().join(name);
                folders::ensure_in_memory(&path, *bytes, self.group).map(|()| path)?
            }
            Source::Host { path, kind, field } => {
                host_path::ensure(path, kind).map_err(|why| format!("{why}; change {field}"))?;
                path.clone()
            }
            Source::Files(files) => {
                let path = pod.in_memory.join(name);
                node.layout.mount_memory()?;
                let written = files.iter().try_for_each(|files| atomic::write(&path, files, self.group));
                written.map_err(cannot("write to", &path))?;
                path
            }
            Source::Local { path, filesystem, options, field } => {
                let found = open_local(path, filesystem.as_deref(), options, pod.mounts().join(name));
                self.give_to_group(found.map_err(|why| format!("{why}; change {field}"))?, &pod)?
            }
            Source::BuiltIn(storage) => self.give_to_group(persistent::occupy(node, pod_uid, storage)?, &pod)?,
        };
        Ok(Prepared { path, read_only: self.read_only })
    }

    /// Once for a pod: a restart of the agent must not change files under a running program.
    fn give_to_group(&self, path: PathBuf, pod: &PodFolders) -> Result<PathBuf, String> {
        if let Some(group) = self.group.filter(|_| !self.read_only && !pod.owned().join(&self.name).exists()) {
            let given = tree::give_to_group(&path, group, self.only_on_root_mismatch);
            given.map_err(cannot("apply spec.securityContext.fsGroup to", &path))?;
            mark(&pod.owned(), &self.name)?;
        }
        Ok(path)
    }
}

/// A folder is used where it is, unless it has options. A device must already hold a filesystem.
fn open_local(path: &Path, filesystem: Option<&str>, options: &[String], point: PathBuf) -> Result<PathBuf, String> {
    let found = path.metadata().map_err(cannot("read", path))?.file_type();
    if found.is_block_device() {
        mounting::ensure_mounted(path, &point, filesystem, options).map(|()| point)
    } else if !found.is_dir() {
        Err(format!("{} is neither a directory nor a block device", path.display()))
    } else if options.is_empty() {
        Ok(path.into())
    } else {
        mounting::ensure_mounted(path, &point, None, &[&["bind".into()], options].concat()).map(|()| point)
    }
}
