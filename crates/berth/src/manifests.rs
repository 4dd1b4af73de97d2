//! `--manifests`: each object is applied by itself, and either exists afterwards or is reported by name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use berth_api::codec::yaml;
use berth_api::resource::DEFINITIONS;
use berth_api::{Action, JsonExt, Key, Write};
use berth_registry::{Options, Registry, UnknownFields};
use serde_json::Value;

use crate::output::note;

const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Manifests {
    objects: Vec<(PathBuf, Value)>,
    unreadable: Vec<String>,
}

impl Manifests {
    pub fn read(path: &Path) -> Result<Self> {
        let mut files = Vec::new();
        find_files(path, &mut BTreeSet::new(), &mut files)
            .with_context(|| format!("cannot read the manifests in {}", path.display()))?;
        let mut manifests = Self::default();
        if files.is_empty() {
            manifests.unreadable.push(format!("{}: it has no .yaml, .yml or .json file", path.display()));
        }
        for file in files {
            for document in std::fs::read(&file)
                .map_or_else(|error| vec![Err(error.to_string())], |bytes| yaml::each_document(&bytes))
            {
                match document {
                    Ok(document) => manifests.add(&file, document),
                    Err(problem) => manifests.unreadable.push(format!("{}: {problem}", file.display())),
                }
            }
        }
        Ok(manifests)
    }

    fn add(&mut self, file: &Path, mut document: Value) {
        if !(document["kind"].text().ends_with("List") && document["items"].is_array()) {
            return self.objects.push((file.into(), document));
        }
        // The items of a typed list, such as a PodList, may leave out what they are.
        let kind = document["kind"].text().strip_suffix("List").filter(|kind| !kind.is_empty()).map(str::to_owned);
        let api_version = kind.as_ref().map(|_| document["apiVersion"].clone());
        for item in document.items_in("items") {
            item.or_set("kind", kind.clone());
            item.or_set("apiVersion", api_version.clone());
            self.add(file, item.take());
        }
    }

    /// Returns the keys of the objects that are now there.
    pub async fn apply(mut self, registry: &Registry) -> Vec<Key> {
        self.unreadable.iter().for_each(|problem| note(format_args!("error: {problem}")));
        // What admission looks up, and what defines other kinds, goes first.
        let first = ["Namespace", "ServiceAccount", "CustomResourceDefinition"];
        self.objects.sort_by_key(|(_, object)| first.map(|kind| object["kind"] != kind));
        let (total, mut applied) = (self.objects.len(), Vec::new());
        for (file, object) in self.objects {
            let subject = format!(
                "{}: {} {}",
                file.display(),
                object["kind"].as_str().unwrap_or("object"),
                object["metadata"]["name"].text()
            );
            let outcome = match key_of(registry, &object) {
                Ok(key) if applied.contains(&key) => Err("an earlier manifest has the same kind and name".into()),
                Ok(key) => apply_one(registry, key.clone(), object).await.inspect(|_| applied.push(key)),
                Err(problem) => Err(problem),
            };
            match outcome {
                Ok(warnings) => {
                    warnings.iter().for_each(|warning| note(format_args!("warning: {}: {warning}", subject.trim_end())))
                }
                Err(problem) => note(format_args!("error: {}: {problem}", subject.trim_end())),
            }
        }
        if total > 0 {
            note(format_args!("Applied {} of {total} objects", applied.len()));
        }
        applied
    }
}

/// Links are followed, but no folder is read twice.
fn find_files(path: &Path, seen: &mut BTreeSet<PathBuf>, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.metadata()?.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    if !seen.insert(path.canonicalize()?) {
        return Ok(());
    }
    let mut entries = std::fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    entries.sort();
    for entry in
        entries.into_iter().filter(|entry| !entry.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."))
    {
        if entry.is_dir() {
            find_files(&entry, seen, files)?;
        } else if entry
            .extension()
            .is_some_and(|found| ["yaml", "yml", "json"].iter().any(|it| found.eq_ignore_ascii_case(it)))
        {
            files.push(entry);
        }
    }
    Ok(())
}

fn key_of(registry: &Registry, object: &Value) -> Result<Key, String> {
    let need = |value: &Value, field: &str| {
        value.as_str().filter(|text| !text.is_empty()).map(str::to_owned).ok_or(format!("it has no {field}"))
    };
    let (api_version, kind) = (need(&object["apiVersion"], "apiVersion")?, need(&object["kind"], "kind")?);
    let kinds = registry.kinds();
    let kind = kinds
        .by_kind(&api_version, &kind)
        .ok_or_else(|| format!("this cluster has no kind {kind} in {api_version}"))?;
    let namespace = need(&object["metadata"]["namespace"], "").unwrap_or_else(|_| "default".into());
    Ok(Key::new(
        kind.storage.clone(),
        if kind.namespaced { &namespace } else { "" },
        need(&object["metadata"]["name"], "metadata.name")?,
    ))
}

async fn apply_one(registry: &Registry, key: Key, mut object: Value) -> Result<Vec<String>, String> {
    // Files saved from a cluster carry these.
    for field in ["resourceVersion", "uid", "managedFields"] {
        object["metadata"].unset(field);
    }
    let kind = registry.kinds().by_kind(object["apiVersion"].text(), object["kind"].text()).cloned();
    let field_manager = "berth-manifests".into();
    let options = Options { kind, field_manager, unknown_fields: UnknownFields::Refuse, ..Options::default() };
    let action = Action::Apply { object, force: true };
    let written = registry.submit(Write { key: key.clone(), subresource: "", action }, options).await;
    if key.resource == DEFINITIONS && written.is_ok() {
        drop(tokio::time::timeout(ESTABLISH_TIMEOUT, registry.await_definition(&key)).await);
    }
    written.map(|written| written.warnings).map_err(|status| status.message)
}
