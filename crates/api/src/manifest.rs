//! The objects in a file that someone wrote or saved.

use serde_json::Value;

use crate::codec::yaml;
use crate::{JsonExt, Key, Kinds};

/// The annotation in which `kubectl apply` keeps the manifest that it sent.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Every document, with Lists opened. A document that cannot be read hides no other.
pub fn objects_in(bytes: &[u8]) -> Vec<Result<Value, String>> {
    let opened = |document: Result<Value, String>| match document {
        Ok(document) => items_of(document).into_iter().map(Ok).collect(),
        Err(problem) => vec![Err(problem)],
    };
    yaml::each_document(bytes).into_iter().flat_map(opened).collect()
}

fn items_of(mut document: Value) -> Vec<Value> {
    let is_list = document.get("items").is_some_and(|items| items.is_array() || items.is_null());
    let Some(kind) = document["kind"].text().strip_suffix("List").filter(|_| is_list) else { return vec![document] };
    // The items of a typed list, such as a PodList, may leave out what they are.
    let kind = Some(kind.to_owned()).filter(|kind| !kind.is_empty());
    let api_version = kind.as_ref().map(|_| document["apiVersion"].clone());
    let open = |item: &mut Value| {
        item.or_set("kind", kind.clone());
        item.or_set("apiVersion", api_version.clone());
        items_of(item.take())
    };
    document.items_in("items").iter_mut().flat_map(open).collect()
}

/// `namespace` is for an object that needs one and names none.
pub fn key_of(kinds: &Kinds, object: &Value, namespace: &str) -> Result<Key, String> {
    fn need<'a>(value: &'a Value, field: &str) -> Result<&'a str, String> {
        value.as_str().filter(|text| !text.is_empty()).ok_or_else(|| format!("it has no {field}"))
    }
    let (api_version, kind) = (need(&object["apiVersion"], "apiVersion")?, need(&object["kind"], "kind")?);
    let kind =
        kinds.by_kind(api_version, kind).ok_or_else(|| format!("this cluster has no kind {kind} in {api_version}"))?;
    let namespace = need(&object["metadata"]["namespace"], "").unwrap_or(namespace);
    let name = need(&object["metadata"]["name"], "metadata.name")?;
    Ok(Key::new(kind.storage.clone(), if kind.namespaced { namespace } else { "" }, name))
}
