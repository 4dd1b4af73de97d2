//! Gives a cluster a default StorageClass.

use std::sync::Arc;

use berth_api::resource::{NAMESPACES, STORAGE_CLASSES};
use berth_api::{Key, Object, Write};
use berth_view::storage::PROVISIONER;
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::json;

const NAME: &str = "standard";
const MARKS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

pub struct DefaultClass;

/// The newest one that is marked. Within one second, a user's wins over berth's.
pub fn default_class(view: &View) -> Option<&Arc<Object>> {
    let is_marked = |class: &&Arc<Object>| {
        let class = class.content();
        MARKS.iter().any(|mark| class["metadata"]["annotations"][mark] == "true")
    };
    let marked = view.list(STORAGE_CLASSES, "").filter(is_marked);
    marked.min_by_key(|class| (std::cmp::Reverse(class.created), class.key.name == NAME))
}

impl Decider for DefaultClass {
    fn name(&self) -> &'static str {
        "default-storage-class-controller"
    }

    /// Only at the start: a class is replaced by deleting it first, and must not come back in between.
    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        if delta.key().resource == NAMESPACES && delta.key().name == "default" && delta.change.previous.is_none() {
            due.push(Key::new(STORAGE_CLASSES, "", NAME));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        if context.view.get(key).is_some() || default_class(context.view).is_some() {
            return Decision::default();
        }
        let class = json!({
            "metadata": {"annotations": {MARKS[0]: "true"}},
            "provisioner": PROVISIONER,
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowVolumeExpansion": true,
        });
        Write::create(key.clone(), class).into()
    }
}
