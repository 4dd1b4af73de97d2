//! The ConfigMaps and Secrets that a pod cannot start without.

use berth_api::JsonExt;
use berth_api::resource::{CONFIG_MAPS, SECRETS};
use serde_json::Value;

use super::Case;
use super::container::Container;
use crate::inquiry::Inquiry;
use crate::words::{closest, list, mentions};
use crate::{Cause, Finding};

/// A part of the pod's spec that names one.
struct Need<'a> {
    resource: &'static str,
    path: String,
    source: &'a Value,
}

impl Inquiry<'_> {
    pub(super) fn missing_variable(&mut self, case: &Case, container: &Container, said: &str) -> Option<Finding> {
        let (spec, path) = (container.spec, &container.path);
        let mut needs = needs(&spec["envFrom"], &format!("{path}.envFrom"), ["configMapRef", "secretRef"]);
        needs.extend(self::needs(
            &spec["env"],
            &format!("{path}.env"),
            ["valueFrom.configMapKeyRef", "valueFrom.secretKeyRef"],
        ));
        needs.iter().find_map(|need| self.unmet(case, need, said))
    }

    pub(super) fn missing_volume_source(&mut self, case: &Case, said: &str) -> Option<Finding> {
        let volumes = &case.subject.spec()["volumes"];
        let mut all = needs(volumes, "volumes", ["configMap", "secret"]);
        for (index, volume) in volumes.items().iter().enumerate() {
            all.extend(needs(
                &volume["projected"]["sources"],
                &format!("volumes[{index}].projected.sources"),
                ["configMap", "secret"],
            ));
        }
        // A partial capture often lacks the ConfigMap that every pod mounts, so that one must be complained about.
        all.retain(|need| need.source["name"] != "kube-root-ca.crt" || said.contains("kube-root-ca.crt"));
        all.iter().find_map(|need| self.unmet(case, need, said))
    }

    /// Where the kind was not captured, the node's own complaint decides.
    fn unmet(&mut self, case: &Case, Need { resource, path, source }: &Need, said: &str) -> Option<Finding> {
        let name_field = if source["secretName"].is_string() { "secretName" } else { "name" };
        let key = case.pod.key.sibling(resource, source[name_field].text());
        let is_named = said.split(|c: char| c.is_whitespace() || "\"/:;".contains(c)).any(|word| word == key.name);
        let object = self.view.get(&key).map(|object| object.content());
        let is_reported = object.is_none() && is_named;
        if self.lacks(&key) || (is_reported && mentions(said, &["not found", "does not exist"])) {
            let cause = if *resource == SECRETS { Cause::SecretMissing } else { Cause::ConfigMapMissing };
            return Some(self.missing(cause, &key, &self.field(case.subject, &format!("{path}.{name_field}"))));
        }
        let content = object.as_ref().unwrap_or(&Value::Null);
        let present: Vec<_> =
            content["data"].entries().chain(content["binaryData"].entries()).map(|(key, _)| key.as_str()).collect();
        let mut wanted = source["items"].items().iter().chain([*source]).filter_map(|item| item["key"].as_str());
        let absent = wanted
            .find(|it| if object.is_some() { !present.contains(it) } else { is_reported && said.contains(it) })?;
        let field = self.field(case.subject, path);
        let fix = match closest(absent, present.iter().copied()) {
            Some(near) => format!("Change the key in {field} to {near}, or add {absent}."),
            None => format!("Add that key, or change {field}."),
        };
        let evidence = object.is_some().then(|| format!("it has {}", list(&present)));
        Some(Finding::at(Cause::KeyMissing, self.refer(&key), format!("has no key {absent}")).citing(evidence).fix(fix))
    }
}

/// `fields` say where in each item of the list a ConfigMap and a Secret would be named.
fn needs<'a>(items: &'a Value, path: &str, fields: [&str; 2]) -> Vec<Need<'a>> {
    let mut needs = Vec::new();
    for (index, item) in items.items().iter().enumerate() {
        for (resource, field) in [CONFIG_MAPS, SECRETS].into_iter().zip(fields) {
            let source = field.split('.').fold(item, |value, name| &value[name]);
            if source.is_object() && !source["optional"].flag() {
                needs.push(Need { resource, path: format!("{path}[{index}].{field}"), source });
            }
        }
    }
    needs
}
