//! The operations on a kind. From these, kubectl learns that the server checks fields and which patches it takes.

use berth_api::{JsonExt, Kind};
use serde_json::{Map, Value, json};

use super::schemas::{META, body_name, list_name, reference};
use super::{Dialect, group_version_kind};
use crate::encoding::{PROTOBUF, YAML};
use crate::response::JSON;

const STRATEGIC: &str = "application/strategic-merge-patch+json";
const PATCH_TYPES: [&str; 4] =
    ["application/apply-patch+yaml", "application/json-patch+json", "application/merge-patch+json", STRATEGIC];

/// A name and a type.
type Parameter = (&'static str, &'static str);

const WRITING: &[Parameter] = &[("dryRun", "string"), ("fieldManager", "string"), ("fieldValidation", "string")];
const DELETING: &[Parameter] =
    &[("dryRun", "string"), ("gracePeriodSeconds", "integer"), ("propagationPolicy", "string")];
const SELECTING: &[Parameter] = &[("fieldSelector", "string"), ("labelSelector", "string")];
const LISTING: &[Parameter] = &[
    ("allowWatchBookmarks", "boolean"),
    ("continue", "string"),
    ("limit", "integer"),
    ("resourceVersion", "string"),
    ("resourceVersionMatch", "string"),
    ("sendInitialEvents", "boolean"),
    ("timeoutSeconds", "integer"),
    ("watch", "boolean"),
];

struct Place<'a> {
    kind: &'a Kind,
    dialect: Dialect,
    subresource: &'a str,
    in_namespace: bool,
}

pub fn of(kind: &Kind, dialect: Dialect) -> Vec<(String, Value)> {
    let place = |subresource| Place { kind, dialect, subresource, in_namespace: kind.namespaced };
    let mut paths = vec![
        place("").path(false, &["list", "create", "deletecollection"]),
        place("").path(true, &["get", "update", "patch", "delete"]),
    ];
    let with_objects = kind.subresources.iter().filter(|sub| !Kind::is_connection(sub));
    paths.extend(with_objects.map(|sub| place(sub).path(true, &["get", "create", "update", "patch"])));
    paths.extend(kind.namespaced.then(|| Place { in_namespace: false, ..place("") }.path(false, &["list"])));
    paths.into_iter().flatten().collect()
}

impl Place<'_> {
    /// `None` if the kind has none of these verbs.
    fn path(&self, is_named: bool, verbs: &[&str]) -> Option<(String, Value)> {
        let served = verbs.iter().filter(|verb| self.kind.verbs_of(self.subresource).contains(verb));
        let mut item = Value::Object(served.map(|verb| self.operation(verb)).collect());
        item.entries().next()?;
        let scope = if self.in_namespace { "namespaces/{namespace}" } else { "" };
        let root = self.kind.root_path();
        let parts = [root.as_str(), scope, self.kind.plural(), if is_named { "{name}" } else { "" }, self.subresource];
        for name in is_named.then_some("name").into_iter().chain(self.in_namespace.then_some("namespace")) {
            item.push_to("parameters", self.parameter("path", (name, "string")));
        }
        Some((parts.iter().filter(|part| !part.is_empty()).flat_map(|part| ["/", part]).collect(), item))
    }

    fn operation(&self, verb: &str) -> (String, Value) {
        let (object, list) = (body_name(self.kind, self.subresource), list_name(self.kind));
        let (patch, options) = (format!("{META}.Patch"), format!("{META}.DeleteOptions"));
        let (method, action, word, parameters, body, answer) = match verb {
            "list" => ("get", "list", "list", [SELECTING, LISTING], None, &list),
            "get" => ("get", "get", "read", [&[][..], &[]], None, &object),
            "create" => ("post", "post", "create", [WRITING, &[]], Some(&object), &object),
            "update" => ("put", "put", "replace", [WRITING, &[]], Some(&object), &object),
            "patch" => ("patch", "patch", "patch", [WRITING, &[("force", "boolean")]], Some(&patch), &object),
            "delete" => ("delete", "delete", "delete", [DELETING, &[]], Some(&options), &object),
            _ => ("delete", "deletecollection", "deleteCollection", [DELETING, SELECTING], Some(&options), &list),
        };
        let is_built_in = self.kind.custom.is_none();
        let produces: Vec<_> = [JSON, YAML].into_iter().chain(is_built_in.then_some(PROTOBUF)).collect();
        let patch_types = PATCH_TYPES.into_iter().filter(|patch_type| is_built_in || *patch_type != STRATEGIC);
        let consumes = if verb == "patch" { patch_types.collect() } else { produces.clone() };
        let (api_version, kind) = self.kind.body_of(self.subresource);
        let mut operation = json!({
            "operationId": self.operation_id(word),
            "parameters": parameters.concat().into_iter().map(|it| self.parameter("query", it)).collect::<Value>(),
            "responses": {"200": {"description": "OK"}},
            "x-kubernetes-action": action,
            "x-kubernetes-group-version-kind": group_version_kind(api_version, kind),
        });
        let (answer, body) = (reference(answer, self.dialect), body.map(|name| reference(name, self.dialect)));
        let is_required = method != "delete";
        if self.dialect == Dialect::V2 {
            operation["responses"]["200"].set("schema", answer);
            operation.set("produces", produces);
            operation.set("consumes", consumes);
            if let Some(body) = body {
                operation.push_to(
                    "parameters",
                    json!({"name": "body", "in": "body", "required": is_required, "schema": body}),
                );
            }
        } else {
            let content = |types: Vec<&str>, schema: Value| -> Map<_, _> {
                types.into_iter().map(|media_type| (media_type.into(), json!({"schema": schema}))).collect()
            };
            operation["responses"]["200"].set("content", content(produces, answer));
            operation.set(
                "requestBody",
                body.map(|body| json!({"required": is_required, "content": content(consumes, body)})),
            );
        }
        (method.into(), operation)
    }

    /// Such as `readAppsV1NamespacedDeploymentScale`.
    fn operation_id(&self, word: &str) -> String {
        let group = Some(self.kind.group().trim_end_matches(".k8s.io")).filter(|group| !group.is_empty());
        let (word, collection) = word.strip_suffix("Collection").map_or((word, ""), |word| (word, "Collection"));
        let (before, after) = match (self.kind.namespaced, self.in_namespace) {
            (false, _) => ("", ""),
            (true, true) => ("Namespaced", ""),
            (true, false) => ("", "ForAllNamespaces"),
        };
        let rest = [self.kind.version(), collection, before, &self.kind.kind, self.subresource, after];
        let capitalized = |part: &str| part.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
        let parts = group.unwrap_or("core").split(['.', '-']).chain(rest).filter_map(capitalized);
        std::iter::once(word.to_owned()).chain(parts).collect()
    }

    fn parameter(&self, location: &str, (name, kind): Parameter) -> Value {
        let mut parameter = json!({"name": name, "in": location});
        parameter.set("required", (location == "path").then_some(true));
        match self.dialect {
            Dialect::V2 => parameter.set("type", kind),
            Dialect::V3 => parameter.set("schema", json!({"type": kind})),
        }
        parameter
    }
}
