//! A pod's limits on its use of the node's disk.

use std::collections::BTreeMap;

use berth_api::{JsonExt, Quantity};
use serde_json::Value;

use crate::Pod;
use crate::pod::Role;
use crate::resize::spelled_bytes;

impl Pod {
    /// Takes the bytes in use by the names of containers and of volumes. The error names the limit that is exceeded.
    pub fn check_storage(
        &self,
        containers: &BTreeMap<String, u64>,
        volumes: &BTreeMap<String, u64>,
    ) -> Result<(), String> {
        let document = self.object.content();
        for (position, volume) in document["spec"]["volumes"].items().iter().enumerate() {
            let (name, limit) = (&volume["name"], &volume["emptyDir"]["sizeLimit"]);
            if bytes(limit).is_some_and(|limit| volumes.get(name.text()).is_some_and(|used| *used > limit)) {
                let field = format!("spec.volumes[{position}].emptyDir.sizeLimit");
                return Err(format!("Usage of EmptyDir volume {name} exceeds the limit {limit}; raise {field}"));
            }
        }
        let (mut together, mut alone) = (0_u64, 0);
        for (index, container) in self.containers.iter().enumerate() {
            let stated = &self.container_in(&document, index)["resources"]["limits"]["ephemeral-storage"];
            let (Some(limit), name) = (bytes(stated), container.name.as_str()) else { continue };
            if containers.get(name).is_some_and(|used| *used > limit) {
                let field = format!("{}.resources.limits.ephemeral-storage", self.path_of(index));
                return Err(format!(
                    "Container {name} exceeded its local ephemeral storage limit {stated}; raise {field}"
                ));
            }
            match self.role(index) {
                Role::Init => alone = alone.max(limit),
                _ => together = together.saturating_add(limit),
            }
        }
        let used: u64 = containers.values().chain(volumes.values()).sum();
        match spelled_bytes(together.max(alone) as i64).filter(|_| used > together.max(alone)) {
            Some(limit) => Err(format!(
                "Pod ephemeral local storage usage exceeds the total limit of containers {limit}; \
                 raise their resources.limits.ephemeral-storage"
            )),
            None => Ok(()),
        }
    }
}

fn bytes(limit: &Value) -> Option<u64> {
    u64::try_from(Quantity::of(limit)?.units()).ok().filter(|bytes| *bytes > 0)
}
