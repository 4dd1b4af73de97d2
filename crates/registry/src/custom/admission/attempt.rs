//! A write, as webhooks and policies are shown it.

use std::sync::OnceLock;

use berth_api::resource::NAMESPACES;
use berth_api::{JsonExt, Key, Kind, Labels, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::admission::Operation;
use crate::call::Call;
use crate::custom::cel::{Scope, Val};

pub struct Attempt<'a> {
    pub call: &'a Call<'a>,
    pub operation: Operation,
    /// Null for a deletion.
    pub object: &'a Value,
    pub old: Option<&'a Value>,
    labels: OnceLock<Vec<Labels>>,
}

fn describe(api_version: &str, field: &str, name: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"group": group, "version": version, field: name})
}

impl<'a> Attempt<'a> {
    pub fn new(call: &'a Call<'a>, operation: Operation, object: &'a Value, old: Option<&'a Value>) -> Self {
        Self { call, operation, object, old, labels: OnceLock::new() }
    }

    pub fn verb(&self) -> &'static str {
        match self.operation {
            Operation::Create => "CREATE",
            Operation::Update => "UPDATE",
            Operation::Delete => "DELETE",
            Operation::Connect => "CONNECT",
        }
    }

    /// Those of the new object and then the old one, where they exist.
    pub fn labels(&self) -> &[Labels] {
        self.labels.get_or_init(|| {
            let states = [self.object].into_iter().chain(self.old).filter(|state| !state.is_null());
            states.map(|state| Labels::deserialize(&state["metadata"]["labels"]).unwrap_or_default()).collect()
        })
    }

    /// `None` for an object that has nothing to do with namespaces.
    pub fn namespace_labels(&self) -> Option<Labels> {
        let Call { kind, key, registry, .. } = self.call;
        if kind.resource == NAMESPACES {
            // A new namespace has yet to be given the label of its name.
            let name = ("kubernetes.io/metadata.name".into(), key.name.clone());
            return Some(self.labels().first()?.iter().cloned().chain([name]).collect());
        }
        let namespace = kind.namespaced.then(|| registry.store.get(&Key::namespace(key.namespace.clone())))?;
        Some(namespace.map(|namespace| namespace.labels.clone()).unwrap_or_default())
    }

    /// The `AdmissionRequest`, with its objects in the version of `kind`.
    pub async fn request(&self, kind: &Kind) -> Result<Value, Status> {
        let Call { key, subresource, options, .. } = self.call;
        let mut request = json!({
            "operation": self.verb(),
            "userInfo": options.user.info(),
            "object": self.shown(self.object, kind).await?,
            "oldObject": self.shown(self.old.unwrap_or(&Value::Null), kind).await?,
            "dryRun": options.dry_run,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": format!("{:?}Options", self.operation)},
        });
        for (kind, [for_kind, for_resource]) in
            [(kind, ["kind", "resource"]), (&self.call.kind, ["requestKind", "requestResource"])]
        {
            let (api_version, body) = kind.body_of(subresource);
            request.set(for_kind, describe(api_version, "kind", body));
            request.set(for_resource, describe(&kind.api_version, "resource", kind.plural()));
        }
        let namespace = if kind.resource == NAMESPACES { &key.name } else { &key.namespace };
        let texts = [
            ("name", key.name.as_str()),
            ("namespace", namespace),
            ("subResource", subresource),
            ("requestSubResource", subresource),
        ];
        texts.into_iter().filter(|(_, text)| !text.is_empty()).for_each(|(field, text)| request.set(field, text));
        request["options"].set("dryRun", options.dry_run.then(|| vec!["All"]));
        if self.operation == Operation::Connect {
            request["options"] = Value::Null;
        }
        Ok(request)
    }

    async fn shown(&self, object: &Value, kind: &Kind) -> Result<Value, Status> {
        Ok(match self.call.subresource {
            "scale" if !object.is_null() => self.call.strategy.scale(object),
            _ if object["kind"] != kind.kind.as_str() || kind.api_version == self.call.kind.api_version => {
                object.clone()
            }
            _ => self.call.registry.convert(vec![object.clone()], kind).await?.pop().unwrap_or_default(),
        })
    }

    pub fn allows(&self, check: &Val) -> bool {
        super::authority::allows(self.call, check)
    }
}

/// Gives a scope the names that every admission expression has.
pub fn expose(request: &Value, scope: &mut Scope) {
    let whole = Val::of(request, None);
    for name in ["object", "oldObject"] {
        scope.set(name, whole.clone().map(|request| request.get(name).cloned().unwrap_or(Val::Null)));
    }
    scope.set("request", whole);
    let resource = json!({
        "group": request["resource"]["group"], "resource": request["resource"]["resource"],
        "subresource": request["subResource"], "namespace": request["namespace"], "name": request["name"],
    });
    scope.set("authorizer", Val::of(&json!({"requestResource": resource}), None));
}
