//! What becomes of zero values, which neither crate records, learned from a real API server.
//!
//! Objects with every scalar zero are planted straight into its etcd, where validation cannot refuse them, and read
//! back: a zero that survives belongs to a pointer. Its OpenAPI defaults show the fields that are never left out.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::model::{Resource, Types};
use crate::run;

/// Never stored, so they cannot be planted. All of their fields are pointers.
const OPTION_TYPES: [&str; 2] =
    ["apimachinery.pkg.apis.meta.v1.DeleteOptions", "apimachinery.pkg.apis.meta.v1.Preconditions"];

/// A message, one of its fields, and the flag that it earned.
type Finding = (String, String, &'static str);

/// Overrules an OpenAPI default of zero.
const OMITTED: &str = "omitted";

pub fn annotate(types: &mut Types) -> Result<()> {
    let mut findings = from_openapi()?;
    for (name, message) in types.iter() {
        let Some(resource) = message.resource.as_ref().filter(|resource| !resource.plural.is_empty()) else { continue };
        match round_trip(resource, zeros(types, name, &[])) {
            Ok(echo) => compare(types, name, &echo, &mut findings),
            Err(_) => eprintln!("not stored: {name}"),
        }
    }
    for name in OPTION_TYPES {
        let scalars = types[name].fields.iter().filter(|field| zero(&field.shape).is_some());
        findings.extend(scalars.map(|field| (name.to_owned(), field.name.clone(), "zero")));
    }
    for (message, name, flag) in findings {
        if let Some(field) = types.get_mut(&message).and_then(|m| m.fields.iter_mut().find(|f| f.name == name)) {
            match flag {
                OMITTED => field.flags.remove("always"),
                flag => field.flags.insert(flag.into()),
            };
        }
    }
    Ok(())
}

fn get(path: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&run("kubectl", &["get", "--raw", path])?)?)
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn from_openapi() -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (path, _) in entries(&get("/openapi/v3")?["paths"]) {
        for (name, schema) in entries(&get(&format!("/openapi/v3/{path}"))?["components"]["schemas"]) {
            for (field, property) in entries(&schema["properties"]) {
                if [json!({}), json!(""), json!(0), json!(false)].contains(&property["default"]) {
                    findings.push((name.trim_start_matches("io.k8s.").to_owned(), field.clone(), "always"));
                }
            }
        }
    }
    Ok(findings)
}

fn zero(shape: &str) -> Option<Value> {
    match shape {
        "string" => Some(json!("")),
        "bool" => Some(json!(false)),
        "int32" | "int64" | "double" => Some(json!(0)),
        _ => None,
    }
}

fn zeros(types: &Types, name: &str, enclosing: &[&str]) -> Value {
    let enclosing = [enclosing, &[name]].concat();
    let mut object = Map::new();
    for field in &types[name].fields {
        let inner = field.shape.trim_start_matches(['[', ']', '{', '}']);
        if let Some(zero) = zero(&field.shape) {
            object.insert(field.name.clone(), zero);
        } else if types.contains_key(inner) && !enclosing.contains(&inner) {
            let value = zeros(types, inner, &enclosing);
            let wrapped = match &field.shape[..2] {
                "[]" => json!([value]),
                "{}" => json!({"key": value}),
                _ => value,
            };
            object.insert(field.name.clone(), wrapped);
        }
    }
    Value::Object(object)
}

fn round_trip(resource: &Resource, mut object: Value) -> Result<Value> {
    let Resource { api_version, kind, plural, namespaced } = resource;
    object["apiVersion"] = json!(api_version);
    object["kind"] = json!(kind);
    object["metadata"]["name"] = json!("probe");
    let folder = match plural.as_str() {
        "nodes" => "minions",
        "replicationcontrollers" => "controllers",
        "services" => "services/specs",
        "endpoints" => "services/endpoints",
        "ingresses" => "ingress",
        "apiservices" => "apiregistration.k8s.io/apiservices",
        "customresourcedefinitions" => "apiextensions.k8s.io/customresourcedefinitions",
        other => other,
    };
    let (key_scope, path_scope) = if *namespaced { ("default/", "namespaces/default/") } else { ("", "") };
    let key = format!("/registry/{folder}/{key_scope}probe");
    let root = if api_version.contains('/') { "apis" } else { "api" };
    run("etcdctl", &["put", &key, &object.to_string()])?;
    let echo = get(&format!("/{root}/{api_version}/{path_scope}{plural}/probe"));
    run("etcdctl", &["del", &key])?;
    echo
}

fn compare(types: &Types, name: &str, echo: &Value, findings: &mut Vec<Finding>) {
    for field in &types[name].fields {
        let Some(value) = echo.get(&field.name) else {
            findings.extend(zero(&field.shape).map(|_| (name.to_owned(), field.name.clone(), OMITTED)));
            continue;
        };
        let inner = field.shape.trim_start_matches(['[', ']', '{', '}']);
        let unsent_zero = match field.shape.as_str() {
            "time" | "microtime" => value.is_null(),
            "quantity" => value == "0",
            "intorstring" => value == 0,
            _ => false,
        };
        if unsent_zero {
            findings.push((name.to_owned(), field.name.clone(), "always"));
        } else if zero(&field.shape).as_ref() == Some(value) {
            findings.push((name.to_owned(), field.name.clone(), "zero"));
        } else if types.contains_key(inner) {
            let value = match &field.shape[..2] {
                "[]" => &value[0],
                "{}" => &value["key"],
                _ => value,
            };
            compare(types, inner, value, findings);
        }
    }
}
