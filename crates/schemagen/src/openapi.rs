//! JSON names and types, from the source of `k8s-openapi`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};

use crate::model::{Field, Message, Resource, Types, folded};
use crate::{between, rust_files};

pub fn read(folder: &Path) -> Result<Types> {
    let mut sources = BTreeMap::new();
    for path in rust_files(folder)? {
        let text = std::fs::read_to_string(path)?;
        let Some(name) = between(&text, "// Generated from definition io.k8s.", "\n") else { continue };
        if !name.contains("alpha") && !name.contains("beta") {
            sources.insert(name.to_owned(), text);
        }
    }
    let names = sources.keys().map(|name| (folded(name), name.as_str())).collect();
    let mut types = Types::new();
    for (name, text) in &sources {
        let kind = name.rsplit('.').next().unwrap_or_default();
        if let Some(body) = between(text, &format!("pub struct {kind} {{"), "\n}") {
            types.insert(name.clone(), message(text, body, &names).with_context(|| name.clone())?);
        }
    }
    Ok(types)
}

fn message(text: &str, body: &str, names: &BTreeMap<String, &str>) -> Result<Message> {
    let mut fields = Vec::new();
    let resource = resource(text);
    for (rust_name, rust_type) in body.lines().filter_map(|line| line.strip_prefix("    pub ")?.split_once(": ")) {
        let name = text
            .lines()
            .find(|line| line.ends_with(&format!("\" => Field::Key_{rust_name},")))
            .and_then(|line| between(line, "\"", "\""))
            .with_context(|| format!("no JSON name for {rust_name}"))?;
        let rust_type = rust_type.trim_end_matches(',');
        let required = !rust_type.starts_with("Option<") && name != "metadata";
        let flags = required.then(|| "required".to_owned()).into_iter().collect();
        fields.push(Field { name: name.into(), shape: shape(rust_type, names)?, numbers: Vec::new(), flags });
    }
    Ok(Message { resource, atomic: false, fields })
}

fn resource(text: &str) -> Option<Resource> {
    let constant = |name| between(text, &format!("const {name}: &'static str = \""), "\"").map(str::to_owned);
    Some(Resource {
        api_version: constant("API_VERSION")?,
        kind: constant("KIND")?,
        plural: constant("URL_PATH_SEGMENT")?,
        namespaced: text.contains("NamespaceResourceScope"),
    })
}

fn shape(rust_type: &str, names: &BTreeMap<String, &str>) -> Result<String> {
    let wrappers = [
        ("Option<", ""),
        ("std::boxed::Box<", ""),
        ("std::vec::Vec<", "[]"),
        ("std::collections::BTreeMap<std::string::String, ", "{}"),
    ];
    for (wrapper, prefix) in wrappers {
        if let Some(inner) = rust_type.strip_prefix(wrapper).and_then(|rest| rest.strip_suffix('>')) {
            return Ok(format!("{prefix}{}", shape(inner, names)?));
        }
    }
    Ok(match rust_type.rsplit("::").next().unwrap_or_default() {
        "String" => "string",
        "bool" => "bool",
        "i32" => "int32",
        "i64" => "int64",
        "f64" => "double",
        "ByteString" => "bytes",
        "Time" => "time",
        "MicroTime" => "microtime",
        "Quantity" => "quantity",
        "IntOrString" => "intorstring",
        "FieldsV1" | "RawExtension" | "JSON" | "CustomResourceSubresourceStatus" => "json",
        union if union.starts_with("JSONSchemaPropsOr") => "union",
        _ => names.get(&folded(rust_type.trim_start_matches("crate::"))).with_context(|| rust_type.to_owned())?,
    }
    .to_owned())
}
