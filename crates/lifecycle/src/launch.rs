//! Turns a pod into requests to a runtime.

use std::collections::BTreeMap;

use berth_api::Quantity;

use crate::environment::{self, Sources, expand};
use crate::{ContainerId, Fault, Launch, Machine, Namespaces, Pod, Resources, Sandbox, Security, Terminal};

impl Pod {
    pub fn sandbox(&self, machine: &Machine) -> Sandbox {
        let name = self.spec.hostname.as_ref().unwrap_or(&self.object.key.name);
        Sandbox {
            pod: self.object.clone(),
            pod_uid: self.object.uid.clone(),
            hostname: name[..name.floor_char_boundary(63)].trim_end_matches(['-', '.']).into(),
            host_aliases: self
                .spec
                .host_aliases
                .iter()
                .map(|alias| format!("{}\t{}", alias.ip, alias.hostnames.join("\t")))
                .collect(),
            domain_name: None,
            resolver: machine.resolver.clone(),
            namespaces: Namespaces::default(),
            sysctls: Vec::new(),
            node_address: machine.address,
            resources: Resources::default(),
        }
    }

    /// `sources` holds those of `references(index)` that exist.
    pub fn launch(&self, index: usize, id: ContainerId, sources: &Sources) -> Result<Launch, Fault> {
        let container = &self.containers[index];
        let environment = match environment::resolve(self, index, sources) {
            Err(_) if sources.machine.is_simulated => BTreeMap::new(),
            resolved => resolved.map_err(Fault::Config)?,
        };
        let expanded = |words: &[String]| words.iter().map(|word| expand(word, &environment)).collect::<Result<_, _>>();
        let too_long = |field: &'static str| move |why| Fault::Config(format!("{}.{field} {why}", self.path_of(index)));
        let limit = |name, unit: fn(Quantity) -> i64| {
            container.resources.limits.get(name).copied().map(unit).filter(|it| *it > 0)
        };
        let request = |name| container.resources.requests.get(name).copied();
        let (own, shared) = (&container.security_context, &self.spec.security_context);
        Ok(Launch {
            id,
            image: container.image.clone(),
            command: expanded(&container.command).map_err(too_long("command"))?,
            args: expanded(&container.args).map_err(too_long("args"))?,
            working_dir: container.working_dir.clone(),
            resources: Resources {
                cpu_request_millis: request("cpu").map_or(0, Quantity::millis),
                cpu_limit_millis: limit("cpu", Quantity::millis),
                memory_limit_bytes: limit("memory", Quantity::units),
            },
            oom_score_adjustment: oom_score_adjustment(request("memory").map_or(0, Quantity::units), sources),
            grace_seconds: self.spec.termination_grace_period_seconds,
            security: Security {
                user: own.run_as_user.or(shared.run_as_user),
                group: own.run_as_group.or(shared.run_as_group),
                extra_groups: shared.supplemental_groups.iter().copied().chain(shared.fs_group).collect(),
                image_groups: shared.supplemental_groups_policy != "Strict",
                non_root: own.run_as_non_root.or(shared.run_as_non_root).unwrap_or(false),
                read_only_root: own.read_only_root_filesystem,
                no_new_privileges: own.allow_privilege_escalation == Some(false),
                added_capabilities: own.capabilities.add.clone(),
                dropped_capabilities: own.capabilities.drop.clone(),
                ..Security::default()
            },
            namespaces: Namespaces::default(),
            target: None,
            mounts: Vec::new(),
            terminal: Terminal::default(),
            termination_message_path: None,
            environment,
        })
    }
}

/// When the machine runs out of memory, whatever asked for least goes first.
fn oom_score_adjustment(requested_bytes: i64, sources: &Sources) -> i32 {
    let share = requested_bytes.saturating_mul(1000) / sources.machine.memory_bytes.max(1);
    match sources.document["status"]["qosClass"].as_str() {
        Some("Guaranteed") => -997,
        Some("Burstable") => (1000 - share).clamp(3, 999) as i32,
        _ => 1000,
    }
}
