//! Applies manifests as `kubectl apply` does: in order, each by itself.

use std::collections::BTreeSet;

use berth_api::manifest::{LAST_APPLIED, key_of};
use berth_api::resource::{DEFINITIONS, MUTATING_WEBHOOKS, NAMESPACES, SECRETS, VALIDATING_WEBHOOKS};
use berth_api::{Action, JsonExt, Key, Patch, Write};
use berth_registry::{Options, UnknownFields};
use serde_json::Value;

use super::{Ending, patch, recovery};
use crate::stage::Stage;
use crate::{Blocker, Event, EventKind};

#[derive(Clone, Debug)]
pub struct Manifests {
    /// Each with its file. An error is a document that could not be read.
    pub objects: Vec<(String, Result<Value, String>)>,
    /// For those that name none.
    pub namespace: String,
}

pub fn perform(stage: &mut Stage, manifests: &Manifests) -> Ending {
    let (mut ending, mut applied) = (Ending::default(), BTreeSet::new());
    for (file, object) in &manifests.objects {
        let refuse = |object: String, why: &str, certain| Blocker {
            object,
            reason: "Refused".into(),
            message: format!("cannot be applied: {why}"),
            certain,
            ..Blocker::default()
        };
        let object = match object {
            Ok(object) => object,
            Err(why) => {
                ending.blockers.push(refuse(file.clone(), why, true));
                continue;
            }
        };
        let kind = object["kind"].text();
        let key = match key_of(&stage.registry.kinds(), object, &manifests.namespace) {
            Ok(key) => key,
            Err(why) => {
                let name = format!("{kind} {} in {file}", object["metadata"]["name"].text());
                // Another server may have kinds that no definition declares.
                let is_unserved = why.contains("has no kind") && !serves_only_known_kinds(stage);
                ending.blockers.push(refuse(name.trim().into(), &why, !is_unserved));
                continue;
            }
        };
        let name = format!("{kind} {}", key.full_name());
        if !stage.base.snapshot.knows_in(&key.resource, &key.namespace) || is_hidden(stage, &key) {
            ending.unknowns.push(format!("What the cluster has of {name} was not captured, so it is taken to be new."));
        }
        match apply(stage, &key, object.clone()) {
            Ok(verb) => ending.events.push(Event {
                seconds: 0.0,
                kind: EventKind::Applied,
                text: format!("{name} is {verb}"),
                object: key.full_name(),
                node: None,
                workload: None,
            }),
            Err(why) => {
                // The cluster's ranges of addresses and ports are settings of its server.
                let is_out_of_range = why.contains("not in the valid range") && !stage.base.is_berth();
                ending.blockers.push(refuse(name, &why, !is_out_of_range));
            }
        }
        applied.insert(key);
    }
    stage.settle();
    ending.blockers.extend(recovery::from_change(stage, &applied));
    ending
}

fn serves_only_known_kinds(stage: &Stage) -> bool {
    stage.base.is_berth() && stage.base.snapshot.knows(DEFINITIONS)
}

fn is_hidden(stage: &Stage, key: &Key) -> bool {
    stage.base.snapshot.get(key).is_some() && stage.view().get(key).is_none()
}

fn apply(stage: &mut Stage, key: &Key, mut object: Value) -> Result<&'static str, String> {
    // kubectl sends the version that a saved file carries, and the server refuses one that is out of date.
    let saved_at = object["metadata"]["resourceVersion"].text();
    if !saved_at.is_empty() && stage.base.snapshot.get(key).is_some_and(|it| it.revision.to_string() != saved_at) {
        return Err("it has changed since this file was saved; remove metadata.resourceVersion".into());
    }
    // Files saved from a cluster carry these.
    for field in ["resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"] {
        object["metadata"].unset(field);
    }
    let namespace = Key::namespace(key.namespace.clone());
    if !key.namespace.is_empty() && !stage.base.snapshot.knows(NAMESPACES) && stage.view().get(&namespace).is_none() {
        stage.write(Write::create(namespace, Value::Null), Options::default()).ok();
    }
    let kind = stage.registry.kinds().by_kind(object["apiVersion"].text(), object["kind"].text()).cloned();
    let current = stage.view().get(key).cloned();
    let action = match (&current, &kind) {
        (Some(_), _) if key.resource == SECRETS => return Ok("applied; its values were not captured"),
        (Some(current), Some(kind)) => {
            let last = serde_json::from_str(current.content()["metadata"]["annotations"][LAST_APPLIED].text());
            let schema = kind.custom.is_none().then_some(kind.schema);
            patch::add_removals(&mut object, &last.unwrap_or_default(), schema);
            Action::Patch(if schema.is_some() { Patch::Strategic(object) } else { Patch::Merge(object) })
        }
        _ => Action::Create(object),
    };
    let options = Options {
        kind,
        // A webhook that was stored would refuse all that it matches, for want of an answer.
        dry_run: [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].contains(&key.resource.as_str()),
        unknown_fields: UnknownFields::Refuse,
        ..Options::default()
    };
    stage.write(Write { key: key.clone(), subresource: "", action }, options).map_err(|status| status.message)?;
    if key.resource == DEFINITIONS {
        stage.run_until(|stage| stage.view().get(key).is_none_or(|it| it.content()["status"]["conditions"].is_array()));
    }
    Ok(match (current, stage.view().get(key)) {
        (None, _) => "created",
        (Some(before), Some(after)) if before.revision == after.revision => "unchanged",
        _ => "configured",
    })
}
