//! Namespace.

use berth_api::{JsonExt, Time, check_label_key, check_name};
use serde_json::Value;

use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

pub struct Namespace;

impl Strategy for Namespace {
    /// Admission selects namespaces by this label, so it is there beforehand too.
    fn default(&self, namespace: &mut Value) {
        let name = namespace["metadata"]["name"].clone();
        namespace["metadata"]["labels"].set("kubernetes.io/metadata.name", name);
    }

    fn prepare(&self, namespace: &mut Value, old: Option<&Value>, _now: Time) {
        self.default(namespace);
        if old.is_none() && !namespace["spec"]["finalizers"].items().contains(&"kubernetes".into()) {
            namespace["spec"].push_to("finalizers", "kubernetes");
        }
        let phase = if namespace["metadata"].get("deletionTimestamp").is_none() { "Active" } else { "Terminating" };
        namespace["status"].set("phase", phase);
    }

    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        check_name(name)
    }

    fn validate(&self, namespace: &Field, problems: &mut Problems) {
        let finalizers = namespace.at("spec.finalizers");
        for name in finalizers.items() {
            let checked = match name.text() {
                "kubernetes" | "orphan" | "foregroundDeletion" => Ok(()),
                name if name.contains('/') => check_label_key(name),
                _ => Err("must be a standard finalizer, or have a domain as its prefix"),
            };
            checked.unwrap_or_else(|why| problems.invalid_value(&finalizers, name, why));
        }
    }

    fn is_held(&self, namespace: &Value) -> bool {
        !namespace["spec"]["finalizers"].items().is_empty()
    }

    fn columns(&self) -> &'static [Column] {
        const {
            &[
                Column::NAME,
                Column::new("Status", |namespace, _| namespace["status"]["phase"].text().into()),
                Column::AGE,
            ]
        }
    }
}
