//! Namespace.

use berth_api::{JsonExt, Time, check_label_key, check_name};
use serde_json::Value;

use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

pub struct Namespace;

impl Strategy for Namespace {
    fn prepare(&self, namespace: &mut Value, old: Option<&Value>, _now: Time) {
        let name = namespace["metadata"]["name"].clone();
        namespace["metadata"]["labels"].set("kubernetes.io/metadata.name", name);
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
        namespace.each("spec.finalizers").for_each(|finalizer| problems.text(&finalizer, check_label_key));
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
