//! What differs between kinds. A strategy sees documents that already have the schema's types.

mod budget;
pub mod cluster;
pub mod workloads;

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::resource::BUDGETS;
use berth_api::{JsonExt, Kind, Propagation, Time, check_subdomain};
use serde_json::Value;

use crate::subresource::scale;
use crate::table::Column;
use crate::validate::{Field, Problems};
use crate::{Registry, access, custom};
pub use workloads::selector_text;

pub trait Strategy: Send + Sync {
    /// Drops the fields that a schema beyond the table lacks, and says which.
    fn prune(&self, _object: &mut Value) -> Vec<String> {
        Vec::new()
    }

    /// Whether the defaults can have changed since an object was stored.
    fn defaults_on_read(&self) -> bool {
        false
    }

    /// Fills in what a client left out, before admission.
    fn default(&self, _object: &mut Value) {}

    /// Drops the fields of features that are switched off, after admission, and names them.
    fn drop_disabled(&self, _object: &mut Value) -> BTreeSet<&'static str> {
        BTreeSet::new()
    }

    /// Sets what only the server may, after admission. `old` is absent on creation.
    fn prepare(&self, _object: &mut Value, _old: Option<&Value>, _now: Time) {}

    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        check_subdomain(name)
    }

    fn validate(&self, _object: &Field, _problems: &mut Problems) {}

    fn validate_update(&self, _object: &Field, _old: &Value, _problems: &mut Problems) {}

    fn validate_status(&self, _object: &Field, _old: &Value, _problems: &mut Problems) {}

    /// For a subresource of the kind's own: `old`, with what that subresource may change taken from `body`.
    fn with_part(&self, _subresource: &str, _body: &Value, old: &Value) -> Value {
        old.clone()
    }

    /// Takes the place of all other validation for such a subresource.
    fn validate_part(&self, _subresource: &str, _object: &Field, _old: &Value, _problems: &mut Problems) {}

    fn scale(&self, object: &Value) -> Value {
        scale::of(object)
    }

    fn set_replicas(&self, object: &mut Value, replicas: i64) {
        object["spec"].set("replicas", replicas);
    }

    fn has_generation(&self) -> bool {
        false
    }

    fn is_new_generation(&self, new: &Value, old: &Value, _subresource: &str) -> bool {
        new["spec"] != old["spec"]
    }

    fn keeps_status_on_create(&self) -> bool {
        false
    }

    fn creates_on_update(&self) -> bool {
        false
    }

    fn grace_seconds(&self, _object: &Value, _requested: Option<i64>) -> i64 {
        0
    }

    /// Whether something besides `metadata.finalizers` keeps a deleted object.
    fn is_held(&self, _object: &Value) -> bool {
        false
    }

    fn default_propagation(&self) -> Propagation {
        Propagation::Background
    }

    fn returns_deleted_object(&self) -> bool {
        false
    }

    fn columns(&self) -> &[Column] {
        &[Column::NAME, Column::AGE]
    }
}

struct Plain;

impl Strategy for Plain {}

pub fn of(registry: &Registry, kind: &Arc<Kind>) -> Arc<dyn Strategy> {
    let found =
        custom::strategy(registry, kind).or_else(|| workloads::strategy(kind)).or_else(|| cluster::strategy(kind));
    found.or_else(|| access::strategy(kind)).unwrap_or_else(|| match kind.resource.as_str() {
        BUDGETS => Arc::new(budget::Budget),
        _ => Arc::new(Plain),
    })
}

/// Whether the object is being created. A few rules spare what already exists.
pub fn is_new(object: &Value) -> bool {
    object["metadata"]["resourceVersion"].is_null()
}
