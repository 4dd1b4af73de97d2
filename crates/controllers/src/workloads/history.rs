//! The ControllerRevisions of a StatefulSet or DaemonSet: each template that it has had, numbered.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::manifest::LAST_APPLIED;
use berth_api::resource::{CONTROLLER_REVISIONS, STATEFUL_SETS};
use berth_api::{JsonExt, Object, Selector, Write, hashed_suffix};
use berth_view::{Decision, Pod, View};
use serde_json::{Value, json};

use crate::{claim, pods};

/// On a pod, the tag of its revision.
pub const REVISION_LABEL: &str = "controller-revision-hash";
const STATEFUL_HASH_LABEL: &str = "controller.kubernetes.io/hash";
const HASH_LENGTH: usize = 10;
/// A StatefulSet's pods have the whole name of a revision in a label.
const MAX_STEM: usize = 63 - 1 - HASH_LENGTH;

pub struct Revision<'a> {
    object: &'a Arc<Object>,
    number: i64,
    /// Its name for a StatefulSet, and its hash for a DaemonSet.
    pub tag: &'a str,
    pub template: Value,
}

pub struct History<'a> {
    /// It has the set's template.
    pub latest: Revision<'a>,
    /// Oldest first.
    earlier: Vec<Revision<'a>>,
    /// The tag that the set's template would get now. Pods keep it if someone replaces their revision.
    fresh_tag: String,
}

impl<'a> Revision<'a> {
    fn new(object: &'a Arc<Object>, set: &Object) -> Self {
        let mut value = object.content();
        let mut template = value.pointer_mut("/data/spec/template").map(Value::take).unwrap_or_default();
        template.unset("$patch");
        let hash = object.labels.get(REVISION_LABEL).filter(|_| set.key.resource != STATEFUL_SETS);
        Self { object, number: value["revision"].int(), tag: hash.unwrap_or(&object.key.name), template }
    }
}

impl<'a> History<'a> {
    /// The error is what must be done first, so that the latest revision has the set's template.
    pub fn of(view: &'a View, set: &'a Object, value: &Value, selector: &Selector) -> Result<Self, Decision> {
        if let Some(decision) = claim::settle(view, set, selector, CONTROLLER_REVISIONS) {
            return Err(decision);
        }
        let owned = claim::controlled_by(view, set, CONTROLLER_REVISIONS);
        let mut earlier: Vec<_> = owned.map(|object| Revision::new(object, set)).collect();
        let template = &value["spec"]["template"];
        earlier.sort_by_key(|revision| (revision.number, revision.template == *template));
        let hash = hashed_suffix(format!("{template}{}", value["status"]["collisionCount"].int()), HASH_LENGTH);
        let name =
            format!("{}-{hash}", set.key.name[..set.key.name.floor_char_boundary(MAX_STEM)].trim_end_matches('.'));
        if let Some(latest) = earlier.pop_if(|last| last.template == *template) {
            return Ok(Self {
                latest,
                earlier,
                fresh_tag: if set.key.resource == STATEFUL_SETS { name } else { hash },
            });
        }
        if pods::is_frozen(view, set) {
            return Err(Decision::default());
        }
        let number = earlier.last().map_or(0, |last| last.number).saturating_add(1);
        let key = set.key.sibling(CONTROLLER_REVISIONS, name);
        Err(Decision::from(match earlier.iter().rfind(|revision| revision.template == *template) {
            Some(rolled_back) => Write::amend(rolled_back.object, json!({"revision": number})),
            None if view.get(&key).is_some() => {
                let collisions = value["status"]["collisionCount"].int() + 1;
                Write::amend(set, json!({"status": {"collisionCount": collisions}})).through("status")
            }
            None => Write::create(key, new_revision(set, value, &hash, number)),
        }))
    }

    pub fn find(&self, tag: &str) -> Option<&Revision<'a>> {
        self.earlier.iter().chain([&self.latest]).find(|revision| revision.tag == tag)
    }

    /// Whether the pod was made from the set's present template.
    pub fn is_updated(&self, pod: &Pod) -> bool {
        let tag = tag_of(pod);
        tag == self.latest.tag || tag == self.fresh_tag
    }

    /// Deletes the oldest of the revisions that are not in use. A negative limit keeps them all.
    pub fn prune<'t>(&self, set: &Value, in_use: impl Iterator<Item = &'t str>, decision: &mut Decision) {
        let limit = usize::try_from(set["spec"]["revisionHistoryLimit"].int()).unwrap_or(usize::MAX);
        if self.earlier.len() > limit {
            let in_use: BTreeSet<_> = in_use.collect();
            let idle = self.earlier.iter().filter(|it| !in_use.contains(it.tag) && !it.object.is_deleting());
            idle.rev().skip(limit).for_each(|revision| decision.write(Write::delete(revision.object)));
        }
    }
}

pub fn tag_of(pod: &Pod) -> &str {
    pod.labels.get(REVISION_LABEL).map_or("", |tag| tag)
}

/// Its data is the patch that `kubectl rollout undo` sends.
fn new_revision(set: &Object, value: &Value, hash: &str, number: i64) -> Value {
    let mut template = value["spec"]["template"].clone();
    let (mut labels, mut annotations) =
        (template["metadata"]["labels"].clone(), value["metadata"]["annotations"].clone());
    labels.set(if set.key.resource == STATEFUL_SETS { STATEFUL_HASH_LABEL } else { REVISION_LABEL }, hash);
    annotations.unset(LAST_APPLIED);
    template.set("$patch", "replace");
    json!({
        "metadata": {"labels": labels, "annotations": annotations, "ownerReferences": [set.as_controller()]},
        "data": {"spec": {"template": template}},
        "revision": number,
    })
}
