//! Establishes a definition once its names are free, and removes its objects before it goes.

use std::collections::BTreeSet;

use berth_api::resource::{DEFINITIONS, NAMESPACES};
use berth_api::{Condition, JsonExt, Key, Object, Time, Write, find_condition};
use berth_view::{Context, Decider, Decision, Delta, View, Wait};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::MAX_WRITES;

const FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
const APPROVAL: &str = "api-approved.kubernetes.io";

pub struct Definitions;

/// A definition, less its schemas.
#[derive(Default, Deserialize)]
struct Outline {
    metadata: Value,
    spec: Spec,
    status: Value,
}

#[derive(Default, Deserialize)]
struct Spec {
    names: Value,
}

fn group(key: &Key) -> &str {
    key.name.split_once('.').map_or("", |(_, group)| group)
}

impl Decider for Definitions {
    fn name(&self) -> &'static str {
        "custom-resource-definition-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let key = delta.key();
        if key.resource == DEFINITIONS {
            // A name that this one gave up may be what another waits for.
            let may_free_names = delta.change.previous.is_some();
            let all = view.list(DEFINITIONS, "").map(|definition| &definition.key);
            due.extend(all.filter(|other| *other == key || (may_free_names && group(other) == group(key))).cloned());
        } else if key.resource.contains('.') {
            let definition = view.get(&Key::new(DEFINITIONS, "", key.resource.clone()));
            due.extend(definition.filter(|it| it.is_deleting()).map(|it| it.key.clone()));
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let Some(definition) = context.view.get(key) else { return Decision::default() };
        if definition.is_deleting() {
            return clean_up(context.view, definition);
        }
        let outline: Outline = definition.decode().unwrap_or_default();
        let mut status = outline.status.clone();
        accept_names(context.view, key, &outline.spec.names, &mut status, context.now);
        report_approval(group(key), &outline.metadata, &mut status, context.now);
        (status != outline.status)
            .then(|| Write::update_status(definition, definition.content(), status))
            .into_iter()
            .collect()
    }
}

/// Resource names and kind names are two separate sets.
fn names_in<'a>(names: &'a Value, field: &str) -> impl Iterator<Item = (bool, &'a str)> + use<'a> {
    let is_kind = ["kind", "listKind"].contains(&field);
    names[field].as_str().into_iter().chain(names[field].items().iter().map(JsonExt::text)).map(move |it| (is_kind, it))
}

fn accept_names(view: &View, key: &Key, wanted: &Value, status: &mut Value, now: Time) {
    const FIELDS: [(&str, &str); 5] = [
        ("plural", "PluralConflict"),
        ("singular", "SingularConflict"),
        ("shortNames", "ShortNamesConflict"),
        ("kind", "KindConflict"),
        ("listKind", "ListKindConflict"),
    ];
    let mut conflict = None;
    if status["acceptedNames"] != *wanted {
        let others = view.list(DEFINITIONS, "").filter(|other| other.key != *key && group(&other.key) == group(key));
        // Of two that are decided at once, neither sees the other's names as accepted. So the earlier claim counts too.
        let mine = view.get(key).map_or(0, |definition| definition.revision);
        let claims: Vec<_> = others
            .filter_map(|other| Some((other.revision, other.decode::<Outline>().ok()?)))
            .flat_map(|(revision, other)| {
                let is_earlier = revision < mine && find_condition(&other.status, "NamesAccepted")["status"] != "False";
                [other.status["acceptedNames"].clone(), if is_earlier { other.spec.names } else { Value::Null }]
            })
            .collect();
        let taken: BTreeSet<_> =
            claims.iter().flat_map(|names| FIELDS.iter().flat_map(|(field, _)| names_in(names, field))).collect();
        for (field, reason) in FIELDS {
            let clash = names_in(wanted, field).find(|name| taken.contains(name));
            match clash.filter(|_| status["acceptedNames"][field] != wanted[field]) {
                Some((_, name)) => conflict = Some((reason, format!("{name:?} is already in use"))),
                None => status["acceptedNames"].set(field, wanted[field].clone()),
            }
        }
        status["acceptedNames"].set("categories", wanted["categories"].clone());
    }
    let (accepted, established) = match &conflict {
        Some((reason, message)) => ((*reason, message.as_str()), ("NotAccepted", "not all names are accepted")),
        None => {
            (("NoConflicts", "no conflicts found"), ("InitialNamesAccepted", "the initial names have been accepted"))
        }
    };
    Condition::new("NamesAccepted", conflict.is_none(), accepted.0, accepted.1).set_in(status, now);
    if find_condition(status, "Established")["status"] != "True" {
        Condition::new("Established", conflict.is_none(), established.0, established.1).set_in(status, now);
    }
}

fn report_approval(group: &str, metadata: &Value, status: &mut Value, now: Time) {
    let is_protected = [".k8s.io", ".kubernetes.io"].iter().any(|domain| format!(".{group}").ends_with(domain));
    let Some(approval) = metadata["annotations"][APPROVAL].as_str().filter(|_| is_protected) else { return };
    let (holds, reason, message) = match approval.starts_with("unapproved") {
        true => (false, "UnapprovedAnnotation", format!("not approved: {approval:?}")),
        false => (true, "ApprovedAnnotation", format!("approved in {approval}")),
    };
    Condition::new("KubernetesAPIApprovalPolicyConformant", holds, reason, &message).set_in(status, now);
}

fn clean_up(view: &View, definition: &Object) -> Decision {
    if !definition.has_finalizer(FINALIZER) {
        return Decision::default();
    }
    let resource = &definition.key.name;
    let is_custom =
        view.kinds.by_resource(resource).and_then(|kind| kind.custom.as_ref()).is_some_and(|it| !it.is_shipped());
    let namespaces = view.list(NAMESPACES, "").map(|namespace| namespace.key.name.as_str()).chain([""]);
    let objects: Vec<_> = namespaces.filter(|_| is_custom).flat_map(|name| view.list(resource, name)).collect();
    if objects.is_empty() {
        let kept: Vec<_> = definition.finalizers.iter().filter(|name| *name != FINALIZER).collect();
        return Write::amend(definition, json!({"metadata": {"finalizers": kept}})).into();
    }
    let standing = objects.iter().filter(|object| !object.is_deleting());
    let mut decision: Decision = standing.map(|object| Write::delete(object)).take(MAX_WRITES).collect();
    if decision.steps.is_empty() {
        decision.waits.push(Wait::Removal(objects.iter().map(|object| object.key.clone()).collect()));
    }
    decision
}
