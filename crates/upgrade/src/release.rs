//! What a release holds, and what can be said against it without a cluster.

use std::collections::BTreeMap;

use berth_api::codec::yaml;
use berth_api::manifest::{key_of, objects_in};
use berth_api::{JsonExt, Key, Kinds};
use serde_json::Value;

pub const DESCRIPTION_FILE: &str = "release.yaml";
pub const EXECUTABLE_FILE: &str = "berth";
pub const MANIFESTS_FOLDER: &str = "manifests/";
const FORMAT: i64 = 1;
const DEFAULT_LEVEL: u64 = 50;
const DELETE_ANNOTATION: &str = "release.openshift.io/delete";

#[derive(Debug)]
pub struct Release {
    pub version: String,
    pub has_executable: bool,
    /// Sorted by level.
    pub manifests: Vec<Manifest>,
}

#[derive(Debug)]
pub struct Manifest {
    pub level: u64,
    pub file: String,
    pub object: Value,
}

/// Whether the file at this path in a release is read for objects.
pub fn is_manifest(path: &str) -> bool {
    let ending = path.rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase());
    path.starts_with(MANIFESTS_FOLDER) && matches!(ending.as_deref(), Some("yaml" | "yml" | "json"))
}

impl Release {
    /// `files` has the description and the manifests, by path. `Err` has a line for each problem.
    pub fn parse(files: &BTreeMap<String, Vec<u8>>, has_executable: bool) -> Result<Self, Vec<String>> {
        let description =
            files.get(DESCRIPTION_FILE).ok_or_else(|| "it is missing; write `version: 1.0.0` in it".into());
        let version = description.and_then(|bytes| version_in(bytes));
        let version = version.map_err(|why| vec![format!("{DESCRIPTION_FILE}: {why}")])?;
        let (mut manifests, mut problems) = (Vec::new(), Vec::new());
        for (file, bytes) in files.iter().filter(|(file, _)| is_manifest(file)) {
            for object in objects_in(bytes) {
                match object.and_then(check_shape) {
                    Ok(object) => manifests.push(Manifest { level: level_of(file), file: file.clone(), object }),
                    Err(why) => problems.push(format!("{file}: {why}")),
                }
            }
        }
        manifests.sort_by_key(|manifest| manifest.level);
        let release = Self { version, has_executable, manifests };
        problems.extend(release.conflicts());
        if problems.is_empty() { Ok(release) } else { Err(problems) }
    }

    /// The manifest that creates the namespace of this name.
    pub fn namespace(&self, name: &str) -> Option<&Manifest> {
        self.manifests.iter().find(|it| it.kind() == "Namespace" && it.name() == name && !it.is_removal())
    }

    /// The manifest that defines the kind of `manifest`.
    pub fn definition_of(&self, manifest: &Manifest) -> Option<&Manifest> {
        let defines = |spec: &Value| spec["group"] == manifest.group() && spec["names"]["kind"] == manifest.kind();
        self.manifests.iter().find(|it| it.kind() == "CustomResourceDefinition" && defines(&it.object["spec"]))
    }

    fn conflicts(&self) -> Vec<String> {
        let (mut seen, mut problems) = (BTreeMap::new(), Vec::new());
        for manifest in &self.manifests {
            let identity = (manifest.group(), manifest.kind(), manifest.namespace(), manifest.name());
            if let Some(file) = seen.insert(identity, &manifest.file) {
                problems.push(format!("{manifest}: it repeats an object of {file}"));
            }
        }
        problems
    }
}

impl Manifest {
    pub fn key(&self, kinds: &Kinds) -> Result<Key, String> {
        key_of(kinds, &self.object, "default")
    }

    /// The release removes this object.
    pub fn is_removal(&self) -> bool {
        self.object["metadata"]["annotations"][DELETE_ANNOTATION] == "true"
    }

    pub(crate) fn kind(&self) -> &str {
        self.object["kind"].text()
    }

    pub(crate) fn name(&self) -> &str {
        self.object["metadata"]["name"].text()
    }

    fn group(&self) -> &str {
        self.object["apiVersion"].text().rsplit_once('/').map_or("", |(group, _)| group)
    }

    fn namespace(&self) -> &str {
        self.object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or("default")
    }
}

impl std::fmt::Display for Manifest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {} {}", self.file, self.kind(), self.name())
    }
}

fn version_in(bytes: &[u8]) -> Result<String, String> {
    let (description, _) = yaml::body(bytes)?;
    if !description["format"].is_null() && description["format"] != FORMAT {
        return Err(format!("it has format {}, and this berth reads format {FORMAT}", description["format"]));
    }
    if let Some((field, _)) = description.entries().find(|(field, _)| !["format", "version"].contains(&field.as_str()))
    {
        return Err(format!("it has the unknown field {field:?}"));
    }
    let version = description["version"].text();
    let numbers: Vec<_> = version.split(['-', '+']).take(1).flat_map(|core| core.split('.')).collect();
    let is_plain = version.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c));
    if numbers.len() != 3 || numbers.iter().any(|number| number.parse::<u64>().is_err()) || !is_plain {
        return Err(format!("version is {}, and must be like 1.2.0 or 1.2.0-rc.1", description["version"]));
    }
    Ok(version.into())
}

fn check_shape(mut object: Value) -> Result<Value, String> {
    let (kind, name) = (object["kind"].text(), object["metadata"]["name"].text());
    let subject = format!("{} {name}", if kind.is_empty() { "object" } else { kind });
    let needed = [("apiVersion", object["apiVersion"].text()), ("kind", kind), ("metadata.name", name)];
    if let Some((field, _)) = needed.iter().find(|(_, text)| text.is_empty()) {
        return Err(format!("{}: it has no {field}", subject.trim_end()));
    }
    if kind == "ClusterVersion" {
        return Err(format!("{subject}: a release cannot change the ClusterVersion"));
    }
    if !matches!(object["metadata"]["annotations"], Value::Null | Value::Object(_)) {
        return Err(format!("{subject}: metadata.annotations must be a map"));
    }
    // Files saved from a cluster carry these.
    for field in ["resourceVersion", "uid", "managedFields"] {
        object["metadata"].unset(field);
    }
    Ok(object)
}

/// OpenShift's names start with `0000_`, and then give the level.
fn level_of(file: &str) -> u64 {
    let number = |name: &str| name.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let name = file.strip_prefix(MANIFESTS_FOLDER).unwrap_or(file);
    name.strip_prefix("0000_").and_then(number).or_else(|| number(name)).unwrap_or(DEFAULT_LEVEL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_go_by_number_and_not_by_spelling() {
        let files = ["9-a.yaml", "10-b/5.yaml", "0000_20_c.yaml", "0000_d.yaml", "e.yaml", "100.json"];
        assert_eq!(files.map(|file| level_of(&format!("manifests/{file}"))), [9, 10, 20, 0, 50, 100]);
    }

    #[test]
    fn a_description_has_a_whole_version_and_a_known_format() {
        assert_eq!(version_in(b"version: 1.2.0-rc.1").unwrap(), "1.2.0-rc.1");
        for (text, words) in
            [("version: 1.2", "like 1.2.0"), ("[]", "like 1.2.0"), ("format: 2", "format 2"), ("verson: 1", "verson")]
        {
            assert!(version_in(text.as_bytes()).unwrap_err().contains(words), "{text}");
        }
    }
}
