//! CustomResourceDefinition.

mod rules;
mod structural;
mod version;

use berth_api::{Condition, JsonExt, Time, check_name, check_subdomain, find_condition};
use serde_json::Value;

use super::client_config;
use super::schema::format::Url;
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

const FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
const APPROVAL: &str = "api-approved.kubernetes.io";

pub struct Definition;

/// An RFC 1035 label.
pub fn check_word(text: &str) -> Result<(), &'static str> {
    check_name(text)?;
    if text.starts_with(char::is_alphabetic) { Ok(()) } else { Err("must start with a letter") }
}

fn stored_version(definition: &Value) -> Option<&Value> {
    definition["spec"]["versions"].items().iter().find(|version| version["storage"].flag()).map(|it| &it["name"])
}

impl Strategy for Definition {
    fn default(&self, definition: &mut Value) {
        let spec = &mut definition["spec"];
        if let Some(kind) = spec["names"]["kind"].as_str().filter(|kind| !kind.is_empty()).map(str::to_owned) {
            spec["names"].or_set("singular", kind.to_lowercase());
            spec["names"].or_set("listKind", format!("{kind}List"));
        }
        spec.or_set("conversion", serde_json::json!({"strategy": "None"}));
        if let Some(service) = spec.pointer_mut("/conversion/webhook/clientConfig/service") {
            service.or_set("port", 443);
        }
    }

    fn prepare(&self, definition: &mut Value, old: Option<&Value>, now: Time) {
        let stored = stored_version(definition).filter(|name| Some(*name) != old.and_then(stored_version)).cloned();
        if let Some(name) = stored.filter(|name| !definition["status"]["storedVersions"].items().contains(name)) {
            definition["status"].push_to("storedVersions", name);
        }
        let is_deleting = |definition: &Value| !definition["metadata"]["deletionTimestamp"].is_null();
        if is_deleting(definition) && !old.is_some_and(is_deleting) {
            if !definition["metadata"]["finalizers"].items().contains(&FINALIZER.into()) {
                definition["metadata"].push_to("finalizers", FINALIZER);
            }
            let message = "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon";
            Condition::new("Terminating", true, "InstanceDeletionPending", message)
                .set_in(&mut definition["status"], now);
        }
    }

    fn validate(&self, definition: &Field, problems: &mut Problems) {
        let (name, spec) = (definition.at("metadata.name"), definition.at("spec"));
        if name.text() != format!("{}.{}", spec["names"]["plural"].text(), spec["group"].text()) {
            problems.invalid(&name, r#"must be spec.names.plural+"."+spec.group"#);
        }
        problems.required_text(&spec.at("group"), |group| match check_subdomain(group) {
            Ok(()) if !group.contains('.') => Err("should be a domain with at least one dot"),
            outcome => outcome,
        });
        if problems.required(&spec.at("scope")) {
            problems.one_of(&spec.at("scope"), &["Cluster", "Namespaced"]);
        }
        names(&spec.at("names"), problems);
        if let Some(field) = spec.present("preserveUnknownFields") {
            problems.invalid(&field, "cannot set to true, set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead");
        }
        version::validate_all(&spec, problems);
        conversion(&spec.at("conversion"), problems);
        stored_versions(definition, problems);
        approval(definition, problems);
    }

    fn validate_update(&self, definition: &Field, old: &Value, problems: &mut Problems) {
        let is_established = find_condition(&old["status"], "Established")["status"] == "True";
        let fixed = ["spec.group", "spec.names.plural", "spec.scope", "spec.names.kind"];
        for path in fixed.iter().take(if is_established { 4 } else { 2 }) {
            problems.immutable(&definition.at(path), &Field::root(old).at(path));
        }
    }

    fn validate_status(&self, definition: &Field, _old: &Value, problems: &mut Problems) {
        stored_versions(definition, problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, Column::new("Created At", |object, _| object["metadata"]["creationTimestamp"].clone())] }
    }
}

fn names(names: &Field, problems: &mut Problems) {
    for field in ["plural", "singular"] {
        problems.required_text(&names.at(field), check_word);
    }
    for field in ["kind", "listKind"] {
        problems.required_text(&names.at(field), |kind| check_word(&kind.to_lowercase()));
    }
    names.each("shortNames").chain(names.each("categories")).for_each(|name| problems.text(&name, check_word));
    if names["kind"] == names["listKind"] {
        problems.invalid(&names.at("listKind"), "kind and listKind may not be the same");
    }
}

fn conversion(conversion: &Field, problems: &mut Problems) {
    let strategy = conversion.at("strategy");
    if problems.required(&strategy) {
        problems.one_of(&strategy, &["None", "Webhook"]);
    }
    // Kubernetes reports these under the names that an earlier version of the API gave them.
    let renamed = |path: &str, name: &str| Field { value: conversion.at(path).value, path: conversion.at(name).path };
    let client = renamed("webhook.clientConfig", "webhookClientConfig");
    let versions = renamed("webhook.conversionReviewVersions", "conversionReviewVersions");
    if strategy.text() != "Webhook" {
        for field in [client, versions].iter().filter(|field| !field.is_null()) {
            problems.forbidden(field, "should not be set when strategy is not set to Webhook");
        }
        return;
    }
    if problems.required(&client) {
        client_config::validate(&client, problems);
    }
    client_config::validate_versions(&versions, problems);
}

fn stored_versions(definition: &Field, problems: &mut Problems) {
    let stored = definition.at("status.storedVersions");
    if stored.items().is_empty() {
        return problems.invalid(&stored, "must have at least one stored version");
    }
    if let Some(name) = stored_version(definition).filter(|name| !stored.items().contains(name)) {
        problems.invalid(&stored, format_args!("must have the storage version {}", name.text()));
    }
    for name in definition.each("status.storedVersions") {
        if !definition["spec"]["versions"].items().iter().any(|version| version["name"] == *name.value) {
            problems.invalid(&name, "must appear in spec.versions until its objects are rewritten and it is taken out of status.storedVersions");
        }
    }
}

fn approval(definition: &Field, problems: &mut Problems) {
    let group = format!(".{}", definition["spec"]["group"].text());
    let annotation = definition.at("metadata.annotations").entry(APPROVAL);
    match annotation.text() {
        _ if !group.ends_with(".k8s.io") && !group.ends_with(".kubernetes.io") => {}
        "" => problems.missing(&annotation, &format!("protected groups must have approval annotation {APPROVAL:?}")),
        text if text.starts_with("unapproved") || Url::parse(text).is_some_and(|url| !url.host.is_empty()) => {}
        _ => problems.invalid(&annotation, "must be a URL, or a reason that starts with \"unapproved\""),
    }
}
