//! What the `scale` subresource says of a workload, built-in or custom.

use berth_api::resource::DEFINITIONS;
use berth_api::{JsonExt, Key, Object, Selector};
use berth_view::View;
use serde_json::Value;

use crate::claim::selector_of;

pub struct Scale {
    /// `spec.replicas`.
    pub size: i64,
    pub selector: Option<Selector>,
}

impl Scale {
    pub fn of(view: &View, workload: &Object) -> Self {
        let value = workload.content();
        let Some(definition) = view.get(&Key::new(DEFINITIONS, "", workload.key.resource.clone())) else {
            return Self { size: value["spec"]["replicas"].int(), selector: selector_of(workload) };
        };
        let definition = definition.content();
        let stored = definition["spec"]["versions"].items().iter().find(|version| version["storage"].flag());
        let read = |setting: &str| {
            let path = stored.and_then(|version| version["subresources"]["scale"][setting].as_str());
            path.and_then(|path| value.pointer(&path.replace('.', "/"))).unwrap_or(&Value::Null)
        };
        Self {
            size: read("specReplicasPath").int().clamp(0, i32::MAX.into()),
            selector: read("labelSelectorPath").as_str().filter(|it| !it.is_empty()).and_then(|it| it.parse().ok()),
        }
    }
}
