//! Turns a container into a request to a runtime.

use std::collections::BTreeMap;

use berth_api::JsonExt;
use serde_json::Value;

use crate::environment::{self, Sources, expand};
use crate::{ContainerId, Fault, Launch, Pod, Security, Terminal, sandbox, support};

impl Pod {
    /// `sources` holds those of the container's `references` that exist. The mounts and the target are left to the caller.
    pub fn launch(&self, index: usize, id: ContainerId, sources: &Sources) -> Result<Launch, Fault> {
        let (spec, container) = (&sources.document["spec"], self.container_in(&sources.document, index));
        let environment = if sources.machine.is_simulated {
            BTreeMap::new()
        } else {
            // An ephemeral container comes after the pod was checked.
            support::check_container(self, &sources.document, index).map_err(Fault::Config)?;
            environment::resolve(self, index, sources).map_err(Fault::Config)?
        };
        let expanded = |field: &str| {
            let words = container[field].items().iter().map(|word| expand(word.text(), &environment));
            let too_long = |why| Fault::Config(format!("{}.{field} {why}", self.path_of(index)));
            words.collect::<Result<_, _>>().map_err(too_long)
        };
        let text = |field: &str| container[field].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let allotment = self.containers[index].resources.allotment;
        Ok(Launch {
            id,
            image: self.containers[index].image.clone(),
            command: expanded("command")?,
            args: expanded("args")?,
            working_dir: text("workingDir"),
            resources: allotment.enforced(),
            oom_score_adjustment: oom_score_adjustment(allotment.memory_bytes[0], sources),
            grace_seconds: self.grace_seconds,
            security: security(&container["securityContext"], &spec["securityContext"]),
            namespaces: sandbox::namespaces(spec),
            target: None,
            mounts: Vec::new(),
            terminal: Terminal {
                stdin: container["stdin"].flag(),
                stdin_once: container["stdinOnce"].flag(),
                tty: container["tty"].flag(),
            },
            termination_message_path: text("terminationMessagePath"),
            environment,
        })
    }
}

pub fn texts(list: &Value) -> Vec<String> {
    list.items().iter().map(|item| item.text().into()).collect()
}

/// A container's own settings override those that it shares with the pod.
fn security(own: &Value, shared: &Value) -> Security {
    let either = |field: &str| own.get(field).unwrap_or(&shared[field]);
    let id = |value: &Value| u32::try_from(value.as_u64()?).ok();
    let privileged = own["privileged"].flag();
    Security {
        user: id(either("runAsUser")),
        group: id(either("runAsGroup")),
        extra_groups: shared["supplementalGroups"].items().iter().chain([&shared["fsGroup"]]).filter_map(id).collect(),
        image_groups: shared["supplementalGroupsPolicy"] != "Strict",
        non_root: either("runAsNonRoot").flag(),
        read_only_root: own["readOnlyRootFilesystem"].flag(),
        no_new_privileges: own["allowPrivilegeEscalation"] == false,
        added_capabilities: texts(&own["capabilities"]["add"]),
        dropped_capabilities: texts(&own["capabilities"]["drop"]),
        privileged,
        filters_system_calls: !privileged && either("seccompProfile")["type"] == "RuntimeDefault",
    }
}

/// When the machine runs out of memory, whatever asked for least goes first.
fn oom_score_adjustment(requested_bytes: i64, sources: &Sources) -> i32 {
    let share = requested_bytes.saturating_mul(1000) / sources.machine.memory_bytes.max(1);
    match sources.document["status"]["qosClass"].as_str() {
        _ if sources.document["spec"]["priorityClassName"] == "system-node-critical" => -997,
        Some("Guaranteed") => -997,
        Some("Burstable") => (1000 - share).clamp(3, 999) as i32,
        _ => 1000,
    }
}
