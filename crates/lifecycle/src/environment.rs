//! A container's environment variables, and `$(VAR)` expansion.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine;
use berth_api::resource::{CONFIG_MAPS, SECRETS};
use berth_api::{JsonExt, Key, Object, Quantity};
use serde_json::Value;

use crate::{Machine, Pod, sandbox, services};

/// The kernel's limit for one argument or variable.
const MAX_WORD_BYTES: usize = 128 << 10;
/// Its usual limit for all of them.
const MAX_TOTAL_BYTES: usize = 2 << 20;

type Variables = BTreeMap<String, String>;

/// Everything that a variable can take its value from.
pub struct Sources<'a> {
    /// The pod itself.
    pub document: Value,
    pub address: Option<IpAddr>,
    pub machine: &'a Machine,
    /// ConfigMaps and Secrets.
    pub objects: BTreeMap<Key, Value>,
    /// The `kubernetes` Service, then those that the pod has links to.
    pub services: Vec<Arc<Object>>,
}

impl Pod {
    /// The objects that a container's environment refers to.
    pub fn references(&self, container: &Value) -> Vec<Key> {
        let of_variables = container["env"].items().iter().map(|variable| &variable["valueFrom"]);
        let holders = container["envFrom"].items().iter().chain(of_variables);
        holders.filter_map(|holder| self.reference_in(holder)).map(|(key, _)| key).collect()
    }

    fn reference_in<'a>(&self, holder: &'a Value) -> Option<(Key, &'a Value)> {
        holder.entries().find_map(|(field, reference)| {
            let resource = match field.as_str() {
                "configMapRef" | "configMapKeyRef" => CONFIG_MAPS,
                "secretRef" | "secretKeyRef" => SECRETS,
                _ => return None,
            };
            Some((self.object.key.sibling(resource, reference["name"].text()), reference))
        })
    }
}

pub fn resolve(pod: &Pod, index: usize, sources: &Sources) -> Result<Variables, String> {
    let (container, path) = (pod.container_in(&sources.document, index), pod.path_of(index));
    let mut variables: Variables = sources.services.iter().flat_map(|service| services::variables(service)).collect();
    variables.insert("HOSTNAME".into(), sandbox::names(&sources.document, sources.machine).0);
    let mut total_bytes = 0;
    let mut define = |variables: &mut Variables, name: String, value: String| {
        total_bytes += name.len() + value.len();
        if value.contains('\0') || value.len() > MAX_WORD_BYTES || total_bytes > MAX_TOTAL_BYTES {
            return Err(format!("{path}: the variable {name} has a NUL byte, or makes the environment too large"));
        }
        variables.insert(name, value);
        Ok(())
    };
    for (position, source) in container["envFrom"].items().iter().enumerate() {
        let Some((key, reference)) = pod.reference_in(source) else { continue };
        let data = data_of(&key, reference, sources).map_err(|why| format!("{path}.envFrom[{position}]: {why}"))?;
        data.into_iter().try_for_each(|(name, value)| {
            define(&mut variables, format!("{}{name}", source["prefix"].text()), value)
        })?;
    }
    for (position, variable) in container["env"].items().iter().enumerate() {
        let value = match &variable["valueFrom"] {
            Value::Null => expand(variable["value"].text(), &variables).map(Some).map_err(str::to_owned),
            source => value_from(pod, index, source, sources),
        };
        if let Some(value) = value.map_err(|why| format!("{path}.env[{position}]: {why}"))? {
            define(&mut variables, variable["name"].text().into(), value)?;
        }
    }
    Ok(variables)
}

fn data_of(key: &Key, reference: &Value, sources: &Sources) -> Result<Variables, String> {
    let text = |value: &Value| match key.resource.as_str() {
        SECRETS => {
            String::from_utf8_lossy(&base64::prelude::BASE64_STANDARD.decode(value.text()).unwrap_or_default()).into()
        }
        _ => value.text().to_owned(),
    };
    match sources.objects.get(key) {
        Some(object) => Ok(object["data"].entries().map(|(name, value)| (name.clone(), text(value))).collect()),
        None if reference["optional"].flag() => Ok(Variables::new()),
        None => Err(format!("{key} does not exist")),
    }
}

fn value_from(pod: &Pod, index: usize, source: &Value, sources: &Sources) -> Result<Option<String>, String> {
    if let Some((key, reference)) = pod.reference_in(source) {
        let value = data_of(&key, reference, sources)?.remove(reference["key"].text());
        let is_fine = value.is_some() || reference["optional"].flag();
        return if is_fine { Ok(value) } else { Err(format!("{key} has no key {}", reference["key"])) };
    }
    let value = match (source["fieldRef"]["fieldPath"].as_str(), source.get("resourceFieldRef")) {
        (Some(path), _) => field_value(path, sources),
        (_, Some(reference)) => {
            resource_value(&sources.document["spec"], &pod.containers[index].name, reference, sources.machine)
        }
        _ => None,
    };
    value.map(Some).ok_or_else(|| format!("valueFrom {source} is not supported"))
}

fn field_value(path: &str, sources: &Sources) -> Option<String> {
    let read = |path: &str| path.split('.').fold(&sources.document, |value, name| &value[name]);
    Some(match path {
        "metadata.name" | "metadata.namespace" | "metadata.uid" | "spec.nodeName" | "spec.serviceAccountName" => {
            read(path).text().into()
        }
        "status.hostIP" | "status.hostIPs" => sources.machine.address.to_string(),
        "status.podIP" | "status.podIPs" => sources.address?.to_string(),
        _ => {
            let (map, key) = path.strip_suffix("']")?.split_once("['")?;
            ["metadata.labels", "metadata.annotations"].contains(&map).then(|| read(map)[key].text().into())?
        }
    })
}

/// What a `resourceFieldRef` of the container `own_name` stands for. A limit that is not set is the pod's, or else what
/// the machine has.
pub fn resource_value(pod_spec: &Value, own_name: &str, reference: &Value, machine: &Machine) -> Option<String> {
    let wanted = reference["containerName"].as_str().filter(|name| !name.is_empty()).unwrap_or(own_name);
    let lists = ["containers", "initContainers", "ephemeralContainers"];
    let container = lists.iter().flat_map(|list| pod_spec[list].items()).find(|it| it["name"] == wanted)?;
    let (list, name) = reference["resource"].text().split_once('.')?;
    let (unit, capacity): (fn(Quantity) -> i64, _) = match name {
        "cpu" => (Quantity::millis, machine.cpu_millis),
        "memory" => (Quantity::units, machine.memory_bytes),
        "ephemeral-storage" => (Quantity::units, machine.storage_bytes),
        _ => return None,
    };
    let amount_in = |holder: &Value| Quantity::of(&holder["resources"][list][name]).map(unit).filter(|it| *it > 0);
    let own = amount_in(container);
    let amount = match list {
        "requests" => own.unwrap_or(0),
        "limits" => own.or_else(|| amount_in(pod_spec)).unwrap_or(capacity),
        _ => return None,
    };
    let divisor = [&reference["divisor"], &1.into()]
        .into_iter()
        .filter_map(Quantity::of)
        .map(unit)
        .find(|divisor| *divisor > 0)?;
    Some(amount.unsigned_abs().div_ceil(divisor.unsigned_abs()).to_string())
}

/// Replaces `$(NAME)` where the name is defined, and `$$` with `$`. Everything else stays.
pub fn expand(text: &str, variables: &Variables) -> Result<String, &'static str> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(')'));
        expanded.push_str(before);
        match reference.map(|(name, _)| (name, variables.get(name))) {
            Some((_, Some(value))) => expanded.push_str(value),
            Some((name, None)) => expanded.extend(["$(", name, ")"]),
            None => expanded.push('$'),
        }
        rest = reference.map_or_else(|| after.strip_prefix('$').unwrap_or(after), |(_, rest)| rest);
        if expanded.len() > MAX_WORD_BYTES {
            return Err("is longer than the 128 KiB that the kernel allows");
        }
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_and_escapes_expand() {
        let variables = Variables::from([("A".into(), "1".into()), ("B".into(), "$(A)".into())]);
        let cases = [
            ("x$(A)y$(A)", "x1y1"),
            ("$(B)", "$(A)"),
            ("$$(A)", "$(A)"),
            ("$$$(A)", "$1"),
            ("$$$$", "$$"),
            ("$(missing) $A $", "$(missing) $A $"),
            ("$(A", "$(A"),
        ];
        for (text, expected) in cases {
            assert_eq!(expand(text, &variables).unwrap(), expected);
        }
    }
}
