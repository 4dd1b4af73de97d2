//! A StorageClass, decoded, and what it asks of the built-in provisioner.

use berth_api::resource::STORAGE_CLASSES;
use berth_api::{JsonExt, Key, Labels};
use serde_json::Value;

use super::{Claim, PROVISIONER};
use crate::View;

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
const TYPE_PARAMETERS: [&str; 3] = ["fsType", "fstype", "csi.storage.k8s.io/fstype"];
/// Each with the least MiB in which it can be made.
const FILESYSTEMS: [(&str, i64); 5] = [("btrfs", 128), ("ext2", 2), ("ext3", 2), ("ext4", 2), ("xfs", 300)];

pub struct Class {
    pub document: Value,
}

/// A volume that the built-in provisioner can make.
pub struct Recipe {
    /// `None` for a plain folder.
    pub filesystem: Option<&'static str>,
    pub least_mebibytes: i64,
}

impl Class {
    pub fn of(claim: &Claim, view: &View) -> Option<Self> {
        view.get(&Key::new(STORAGE_CLASSES, "", claim.class_name()?)).map(|class| Self { document: class.content() })
    }

    pub fn provisioner(&self) -> Option<&str> {
        self.document["provisioner"].as_str().filter(|name| *name != NO_PROVISIONER)
    }

    pub fn is_built_in(&self) -> bool {
        self.provisioner() == Some(PROVISIONER)
    }

    pub fn waits_for_consumer(&self) -> bool {
        self.document["volumeBindingMode"] == "WaitForFirstConsumer"
    }

    /// Whether its `allowedTopologies` include a node with these labels.
    pub fn allows(&self, node: &Labels) -> bool {
        let holds = |rule: &Value| {
            node.get(rule["key"].text()).is_some_and(|own| rule["values"].items().iter().any(|it| it == own.as_str()))
        };
        let terms = self.document["allowedTopologies"].items();
        terms.is_empty() || terms.iter().any(|term| term["matchLabelExpressions"].items().iter().all(holds))
    }

    /// The error names the field that the built-in provisioner cannot honour.
    pub fn recipe(&self, claim: &Claim) -> Result<Recipe, String> {
        let unsupported = ["selector", "dataSource", "dataSourceRef", "volumeAttributesClassName"];
        let is_set = |field: &&str| !claim.spec()[field].is_null() && claim.spec()[field] != "";
        if let Some(field) = unsupported.into_iter().find(is_set) {
            return Err(format!("{PROVISIONER} does not support spec.{field}; remove it from the claim"));
        }
        if claim.spec()["volumeMode"] == "Block" {
            return Err(format!("{PROVISIONER} makes no block devices; set the claim's spec.volumeMode to Filesystem"));
        }
        self.read_parameters().map_err(|why| format!("StorageClass {}: {why}", self.document["metadata"]["name"]))
    }

    fn read_parameters(&self) -> Result<Recipe, String> {
        let mut recipe = Recipe { filesystem: None, least_mebibytes: 0 };
        for (name, value) in self.document["parameters"].entries() {
            if !TYPE_PARAMETERS.contains(&name.as_str()) {
                return Err(format!("parameters.{name} is unknown; the only parameter is fsType"));
            }
            let Some((kind, least_mebibytes)) = FILESYSTEMS.into_iter().find(|(kind, _)| value == kind) else {
                let known = FILESYSTEMS.map(|(kind, _)| kind).join(", ");
                return Err(format!("parameters.{name} is {value}, and must be one of {known}"));
            };
            if recipe.filesystem.is_some_and(|other| other != kind) {
                return Err(format!("parameters.{name} contradicts another parameter; remove one"));
            }
            recipe = Recipe { filesystem: Some(kind), least_mebibytes };
        }
        if recipe.filesystem.is_none() && !self.document["mountOptions"].items().is_empty() {
            return Err("a plain folder takes no mountOptions; remove them, or set parameters.fsType".into());
        }
        Ok(recipe)
    }
}
