//! The files of ConfigMap, Secret, downward API and projected volumes.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_api::JsonExt;
use berth_api::resource::{CONFIG_MAPS, SECRETS};
use serde_json::Value;

use crate::atomic::{File, Files};
use crate::downward;
use crate::source::Reader;

/// The files of one volume, as they are gathered. Of two with one path, the later wins.
struct Gathered {
    files: Files,
    default_mode: u32,
}

fn mode_of(value: &Value) -> Option<u32> {
    value.as_u64().map(|mode| (mode & 0o777) as u32)
}

impl Gathered {
    fn add(&mut self, path: &str, mode: Option<u32>, user: Option<u32>, content: Vec<u8>) -> Result<(), String> {
        let path: PathBuf = Path::new(path).components().filter(|part| *part != Component::CurDir).collect();
        let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || path.to_str().is_none_or(|path| path.is_empty() || path.starts_with("..")) {
            return Err(format!("{path:?} cannot be the path of a file"));
        }
        self.files.insert(path, File { content, mode: mode.unwrap_or(self.default_mode), user });
        Ok(())
    }
}

impl Reader<'_> {
    pub async fn files(&mut self, volume: &str, kind: &str, settings: &Value, field: &str) -> Result<Files, String> {
        let mut parts = Vec::new();
        for (index, source) in settings["sources"].items().iter().enumerate() {
            parts.extend(
                source.entries().map(|(kind, it)| (kind.as_str(), it, format!("{field}.sources[{index}].{kind}"))),
            );
        }
        parts.extend((kind != "projected").then(|| (kind, settings, field.to_owned())));
        let default_mode = mode_of(&settings["defaultMode"]).unwrap_or(0o644);
        let mut gathered = Gathered { files: Files::new(), default_mode };
        for (kind, part, field) in parts {
            match kind {
                "configMap" | "secret" => self.add_object(kind, part, &field, &mut gathered).await?,
                "downwardAPI" => self.add_own_fields(part, &field, &mut gathered)?,
                "serviceAccountToken" => self.add_token(volume, part, &field, &mut gathered).await?,
                kind => return Err(format!("berth does not support the source {kind}; change {field}")),
            }
        }
        let paths = gathered.files.keys();
        match paths.clone().zip(paths.skip(1)).find(|(outer, inner)| inner.starts_with(outer)) {
            Some((outer, _)) => Err(format!("{outer:?} is both a file and a folder; change the paths in {field}")),
            None => Ok(gathered.files),
        }
    }

    async fn add_object(&mut self, kind: &str, part: &Value, field: &str, into: &mut Gathered) -> Result<(), String> {
        let name_field = if part.get("secretName").is_some() { "secretName" } else { "name" };
        let (resource, name) = (if kind == "secret" { SECRETS } else { CONFIG_MAPS }, part[name_field].text());
        let (noun, is_optional) = (format!("{} {name:?}", kind.to_lowercase()), part["optional"].flag());
        let key = self.pod.key.sibling(resource, name);
        let data = match self.watch(&key).await? {
            Some(object) => data_of(&object.content(), resource),
            None if is_optional => return Ok(()),
            None => return Err(format!("{noun} not found; create it, or change {field}.{name_field}")),
        };
        if part["items"].items().is_empty() {
            return data.into_iter().try_for_each(|(name, content)| into.add(&name, None, None, content));
        }
        for (index, item) in part["items"].items().iter().enumerate() {
            let at = |why: String| format!("{why}; change {field}.items[{index}]");
            match data.get(item["key"].text()).cloned() {
                Some(content) => into.add(item["path"].text(), mode_of(&item["mode"]), None, content).map_err(at)?,
                None if is_optional => {}
                None => return Err(at(format!("{noun} has no key {}", item["key"])) + ".key"),
            }
        }
        Ok(())
    }

    fn add_own_fields(&self, part: &Value, field: &str, into: &mut Gathered) -> Result<(), String> {
        part["items"].items().iter().enumerate().try_for_each(|(index, item)| {
            if downward::can_change(item) {
                self.tenant.watch_pod(&self.pod);
            }
            let text = downward::text_of(item, &self.document, &self.node.machine);
            text.ok_or_else(|| "the pod has no such field, container or resource".to_owned())
                .and_then(|text| into.add(item["path"].text(), mode_of(&item["mode"]), None, text.into_bytes()))
                .map_err(|why| format!("{why}; change {field}.items[{index}]"))
        })
    }

    /// It is closed to other users if the pod says who must read it.
    async fn add_token(&mut self, volume: &str, part: &Value, field: &str, into: &mut Gathered) -> Result<(), String> {
        let path = part["path"].text();
        let file = self.node.layout.pod(&self.pod.uid).in_memory.join(volume).join(path);
        let token = self.token(part, std::fs::read_to_string(file).ok()).await?;
        let user = self.sole_user();
        let mode = user.or(self.group()).map(|_| 0o600);
        into.add(path, mode, user, token.into_bytes()).map_err(|why| format!("{why}; change {field}.path"))
    }

    fn sole_user(&self) -> Option<u32> {
        let own = |holder: &Value| holder["securityContext"]["runAsUser"].as_u64();
        let containers = ["initContainers", "containers"].iter().flat_map(|list| self.spec()[list].items());
        let mut users = containers.map(|container| own(container).or(own(self.spec())));
        let first = users.next()??;
        users.all(|user| user == Some(first)).then_some(first)?.try_into().ok()
    }
}

fn data_of(object: &Value, resource: &str) -> BTreeMap<String, Vec<u8>> {
    let (plain, encoded) =
        if resource == SECRETS { (&Value::Null, &object["data"]) } else { (&object["data"], &object["binaryData"]) };
    let plain = plain.entries().map(|(name, text)| (name.clone(), text.text().into()));
    let decode = |text: &Value| BASE64_STANDARD.decode(text.text()).unwrap_or_default();
    plain.chain(encoded.entries().map(|(name, text)| (name.clone(), decode(text)))).collect()
}
