//! How a controller finds its objects by selector, adopts strays and lets go of what no longer matches.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::resource::REPLICATION_CONTROLLERS;
use berth_api::{Change, Key, Labels, Object, Owner, Selector, Write};
use berth_view::{Decision, View};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::MAX_WRITES;

/// The `spec.selector` of each object of one resource, kept parsed.
#[derive(Default)]
pub struct Selectors(BTreeMap<Key, Selector>);

impl Selectors {
    pub fn observe(&mut self, change: &Change) {
        let object = &change.object;
        if change.removed {
            self.0.remove(&object.key);
        } else if change.previous.as_ref().is_none_or(|previous| previous.generation != object.generation) {
            self.0.remove(&object.key);
            self.0.extend(selector_of(object).map(|selector| (object.key.clone(), selector)));
        }
    }

    pub fn get(&self, key: &Key) -> Option<&Selector> {
        self.0.get(key)
    }

    /// The objects of `resource` whose selector matches `object`.
    pub fn selecting(&self, resource: &str, object: &Object) -> impl Iterator<Item = Key> {
        let nearby = self
            .0
            .range(object.key.sibling(resource, "")..)
            .take_while(|(key, _)| key.namespace == object.key.namespace);
        nearby.filter(|(_, selector)| selector.matches(&object.labels)).map(|(key, _)| key.clone())
    }

    /// The objects of `resource` that control the changed object, or might adopt it.
    pub fn concerned(&self, resource: &str, change: &Change, due: &mut Vec<Key>) {
        for object in change.states() {
            match object.controller() {
                Some(owner) => due.extend(
                    Some(object.key.sibling(resource, owner.name.clone())).filter(|key| self.0.contains_key(key)),
                ),
                None => due.extend(self.selecting(resource, object)),
            }
        }
    }
}

pub fn selector_of(object: &Object) -> Option<Selector> {
    #[derive(Deserialize)]
    struct Document {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        selector: Value,
    }
    let selector = &object.decode::<Document>().ok()?.spec.selector;
    if object.key.resource == REPLICATION_CONTROLLERS {
        Labels::deserialize(selector).ok().map(|labels| Selector::exactly(&labels))
    } else {
        Selector::deserialize(selector).ok()
    }
}

pub fn controlled_by<'a>(
    view: &'a View,
    owner: &'a Object,
    resource: &'a str,
) -> impl Iterator<Item = &'a Arc<Object>> {
    view.dependents(&owner.uid).filter(move |object| {
        (object.key.resource.as_str(), &object.key.namespace) == (resource, &owner.key.namespace)
            && object.controller().is_some_and(|controller| controller.uid == owner.uid)
    })
}

/// The adoptions and releases that must happen before `owner` can count its objects, if any.
pub fn settle(view: &View, owner: &Object, selector: &Selector, resource: &str) -> Option<Decision> {
    settle_by(view, owner, resource, |object| selector.matches(&object.labels))
}

/// Like `settle`, for an owner that asks for more than labels.
pub fn settle_by(view: &View, owner: &Object, resource: &str, belongs: impl Fn(&Object) -> bool) -> Option<Decision> {
    if owner.is_deleting() {
        return None;
    }
    let others =
        |object: &Object| object.owners.iter().filter(|other| other.uid != owner.uid).cloned().collect::<Vec<_>>();
    let strays = view.strays(resource, &owner.key.namespace).filter(|stray| !stray.is_deleting() && belongs(stray));
    let adoptions = strays.map(|stray| set_owners(stray, [others(stray), vec![owner.as_controller()]].concat()));
    let leavers = controlled_by(view, owner, resource).filter(|object| !belongs(object));
    let decision: Decision =
        adoptions.chain(leavers.map(|object| set_owners(object, others(object)))).take(MAX_WRITES).collect();
    (!decision.steps.is_empty()).then_some(decision)
}

pub fn set_owners(object: &Object, owners: Vec<Owner>) -> Write {
    Write::amend(object, json!({"metadata": {"ownerReferences": owners}}))
}
