//! ConfigMap and Secret.

use base64::Engine;
use berth_api::JsonExt;
use serde_json::Value;

use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::syntax::{check_data_key, rule};
use crate::validate::{Field, Problems};

const MAX_DATA_BYTES: usize = 1 << 20;

const DATA: Column =
    Column::new("Data", |object, _| (object["data"].entries().count() + object["binaryData"].entries().count()).into())
        .declared_as("string");

pub struct ConfigMap;

impl Strategy for ConfigMap {
    fn validate(&self, map: &Field, problems: &mut Problems) {
        let (data, binary) = (map.at("data"), map.at("binaryData"));
        let bytes = check_keys(&data, str::len, problems) + check_keys(&binary, decoded_length, problems);
        problems.at_most_bytes(&data, bytes, MAX_DATA_BYTES);
        for (key, entry) in data.each_entry().filter(|(key, _)| binary.get(key).is_some()) {
            problems.invalid_value(&entry, &key.into(), "duplicate of key present in binaryData");
        }
    }

    fn validate_update(&self, map: &Field, old: &Value, problems: &mut Problems) {
        check_frozen(map, old, problems);
    }

    fn columns(&self) -> &'static [Column] {
        &[Column::NAME, DATA, Column::AGE]
    }
}

pub struct Secret;

impl Strategy for Secret {
    fn default(&self, secret: &mut Value) {
        secret.or_set("type", "Opaque");
        for (key, text) in secret.unset("stringData").entries() {
            secret["data"].set(key, base64::prelude::BASE64_STANDARD.encode(text.text()));
        }
    }

    fn validate(&self, secret: &Field, problems: &mut Problems) {
        let data = secret.at("data");
        let bytes = check_keys(&data, decoded_length, problems);
        problems.at_most_bytes(&data, bytes, MAX_DATA_BYTES);
        check_type(secret, &data, problems);
    }

    fn validate_update(&self, secret: &Field, old: &Value, problems: &mut Problems) {
        problems.immutable(&secret.at("type"), &old["type"]);
        check_frozen(secret, old, problems);
    }

    fn columns(&self) -> &'static [Column] {
        const { &[Column::NAME, Column::new("Type", |secret, _| secret["type"].text().into()), DATA, Column::AGE] }
    }
}

fn check_type(secret: &Field, data: &Field, problems: &mut Problems) {
    let needed: &[&str] = match secret["type"].text() {
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/dockercfg" => return check_json(&data.entry(".dockercfg"), problems),
        "kubernetes.io/dockerconfigjson" => return check_json(&data.entry(".dockerconfigjson"), problems),
        "kubernetes.io/basic-auth" if data["username"].is_null() && data["password"].is_null() => {
            &["username", "password"]
        }
        "kubernetes.io/ssh-auth" if data["ssh-privatekey"].text().is_empty() => {
            return problems.missing(&data.entry("ssh-privatekey"), "");
        }
        "kubernetes.io/service-account-token" => {
            problems.required(&secret.at("metadata.annotations").entry("kubernetes.io/service-account.name"));
            &[]
        }
        _ => &[],
    };
    for key in needed.iter().filter(|key| data.get(key).is_none()) {
        problems.missing(&data.entry(key), "");
    }
    let is_pem = |key: &str| String::from_utf8_lossy(&decoded(&data[key])).contains("-----BEGIN ");
    if secret["type"] == "kubernetes.io/tls" && !(is_pem("tls.crt") && is_pem("tls.key")) {
        problems.warnings.push("tls: tls.crt and tls.key should hold PEM data".into());
    }
}

fn decoded(entry: &Value) -> Vec<u8> {
    base64::prelude::BASE64_STANDARD.decode(entry.text()).unwrap_or_default()
}

fn check_json(entry: &Field, problems: &mut Problems) {
    if entry.is_null() {
        problems.missing(entry, "");
    } else if !serde_json::from_slice::<Value>(&decoded(entry)).is_ok_and(|json| json.is_object() || json.is_null()) {
        problems.invalid_value(entry, &"<secret contents redacted>".into(), "must be a JSON object");
    }
}

/// Keys become file names. Returns the length of all values.
fn check_keys(data: &Field, length: fn(&str) -> usize, problems: &mut Problems) -> usize {
    for (key, entry) in data.each_entry() {
        if let Err(why) = check_data_key(key).and(rule(!key.is_empty(), "must not be empty")) {
            problems.invalid_value(&entry, &key.into(), why);
        }
    }
    data.entries().map(|(_, value)| length(value.text())).sum()
}

fn decoded_length(base64: &str) -> usize {
    base64.trim_end_matches('=').len() * 3 / 4
}

fn check_frozen(object: &Field, old: &Value, problems: &mut Problems) {
    for name in ["immutable", "data", "binaryData"] {
        if old["immutable"].flag() && object[name] != old[name] {
            problems.forbidden(&object.at(name), "field is immutable when `immutable` is set");
        }
    }
}
