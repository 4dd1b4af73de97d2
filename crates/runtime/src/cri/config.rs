//! Sandboxes and launches in CRI's terms.

use std::path::Path;

use berth_api::JsonExt;
use berth_lifecycle::{ContainerId, Fault, Launch, Namespaces, Processes, Propagation, Resources, Sandbox};
use serde_json::Value;

use super::folder::{HOSTS, LAST_WORDS, LOG, run_name};
use super::messages::*;
use crate::builtin::cgroup::{CPU_PERIOD_MICROS, cpu_quota_micros, cpu_shares};
use crate::builtin::{MASKED_PATHS, READ_ONLY_PATHS};

/// Whose namespace a container gets.
const POD: i32 = 0;
const OWN: i32 = 1;
const NODE: i32 = 2;
const TARGET: i32 = 3;

/// What differs between runtimes. An older one would silently skip the fields that it does not know.
#[derive(Clone, Copy, Default)]
pub struct Features {
    uses_systemd: bool,
    has_recursive_read_only: bool,
    has_strict_groups: bool,
}

impl Features {
    pub fn of(status: &RuntimeStatus) -> Self {
        let is_set = |flag: &Option<Flag>| flag.as_ref().is_some_and(|flag| flag.is_set);
        let mut default_handler = status.handlers.iter().filter(|handler| handler.name.is_empty());
        Self {
            uses_systemd: status.info.values().any(|text| text.contains(r#""SystemdCgroup":true"#)),
            has_recursive_read_only: default_handler.any(|handler| is_set(&handler.has_recursive_read_only)),
            has_strict_groups: is_set(&status.has_strict_groups),
        }
    }
}

/// `crictl` and log collectors know these labels.
pub fn pod_selector(pod_uid: &str) -> Labels {
    Labels::from([("io.kubernetes.pod.uid".into(), pod_uid.into())])
}

pub fn run_selector(id: &ContainerId) -> Labels {
    let own = [("io.kubernetes.container.name", id.name.to_string()), ("berth.dev/run", id.run.to_string())];
    own.into_iter().map(|(key, value)| (key.into(), value)).chain(pod_selector(&id.pod_uid)).collect()
}

fn name_labels(pod: &SandboxMetadata) -> [(String, String); 2] {
    [("io.kubernetes.pod.name".into(), pod.name.clone()), ("io.kubernetes.pod.namespace".into(), pod.namespace.clone())]
}

pub fn sandbox(sandbox: &Sandbox, folder: &Path, features: Features) -> Result<SandboxConfig, Fault> {
    if sandbox.resources.cpu_limit_millis.or(sandbox.resources.memory_limit_bytes).is_some() {
        return Err(Fault::Config("a node with --cri cannot limit a whole pod; remove spec.resources.limits".into()));
    }
    let (pod, resolver) = (sandbox.pod.value(), sandbox.resolver.clone());
    let texts = |field: &str| pod["metadata"][field].entries().map(|(key, it)| (key.clone(), it.text().to_owned()));
    let containers = || ["initContainers", "containers"].into_iter().flat_map(|list| pod["spec"][list].items());
    let ports = containers().flat_map(|container| container["ports"].items()).filter(|port| port["hostPort"].int() > 0);
    let [name, uid, namespace] = ["name", "uid", "namespace"].map(|field| pod["metadata"][field].text().to_owned());
    let metadata = SandboxMetadata { name, uid, namespace };
    Ok(SandboxConfig {
        hostname: if sandbox.namespaces.host_network { String::new() } else { sandbox.hostname.clone() },
        log_directory: folder.to_string_lossy().into(),
        dns: Some(Dns { servers: resolver.servers, searches: resolver.searches, options: resolver.options }),
        ports: ports.map(port).collect(),
        labels: texts("labels").chain(name_labels(&metadata)).chain(pod_selector(&sandbox.pod_uid)).collect(),
        annotations: texts("annotations").collect(),
        linux: Some(LinuxSandbox {
            cgroup_parent: if features.uses_systemd { "system.slice".into() } else { String::new() },
            security: Some(SandboxSecurity {
                namespaces: Some(modes(sandbox.namespaces, None)),
                privileged: containers().any(|container| container["securityContext"]["privileged"] == true),
            }),
            sysctls: sandbox.sysctls.iter().cloned().collect(),
        }),
        metadata: Some(metadata),
    })
}

fn port(port: &Value) -> Port {
    Port {
        protocol: ["TCP", "UDP", "SCTP"].iter().position(|name| port["protocol"] == *name).unwrap_or(0) as i32,
        container_port: port["containerPort"].int() as i32,
        host_port: port["hostPort"].int() as i32,
        host_ip: port["hostIP"].text().into(),
    }
}

fn modes(wanted: Namespaces, target_id: Option<String>) -> NamespaceModes {
    let mode = |is_of_host| if is_of_host { NODE } else { POD };
    let pid = match (&target_id, wanted.processes) {
        (_, Processes::Pod) => POD,
        (_, Processes::Host) => NODE,
        (Some(_), Processes::Own) => TARGET,
        (None, Processes::Own) => OWN,
    };
    let target_id = target_id.filter(|_| pid == TARGET).unwrap_or_default();
    NamespaceModes { network: mode(wanted.host_network), pid, ipc: mode(wanted.host_ipc), target_id }
}

/// What a container's configuration is made from.
pub struct Ingredients<'a> {
    pub launch: &'a Launch,
    pub sandbox: &'a SandboxConfig,
    pub image: &'a Image,
    pub target_id: Option<String>,
    pub features: Features,
}

impl Ingredients<'_> {
    pub fn container(self) -> Result<ContainerConfig, Fault> {
        let launch = self.launch;
        let limits = Limits { oom_score_adjustment: launch.oom_score_adjustment.into(), ..limits(launch.resources) };
        Ok(ContainerConfig {
            metadata: Some(ContainerMetadata { name: launch.id.name.to_string(), attempt: launch.id.run }),
            image: Some(Name::of(&self.image.id)),
            command: launch.command.clone(),
            args: launch.args.clone(),
            working_dir: launch.working_dir.clone().unwrap_or_default(),
            environment: launch.environment.clone(),
            mounts: self.mounts()?,
            labels: self.sandbox.metadata.iter().flat_map(name_labels).chain(run_selector(&launch.id)).collect(),
            log_path: format!("{}/{LOG}", run_name(&launch.id)),
            stdin: launch.terminal.stdin,
            stdin_once: launch.terminal.stdin_once,
            tty: launch.terminal.tty,
            linux: Some(LinuxContainer { limits: Some(limits), security: Some(self.security()?) }),
        })
    }

    fn mounts(&self) -> Result<Vec<Mount>, Fault> {
        let (launch, folder) = (self.launch, &self.sandbox.log_directory);
        if !self.features.has_recursive_read_only && launch.mounts.iter().any(|mount| mount.recursively_read_only) {
            return Err(unsupported("volumeMounts.recursiveReadOnly"));
        }
        let last_words = format!("{}/{LAST_WORDS}", run_name(&launch.id));
        let files = [(Some("/etc/hosts".into()), HOSTS), (launch.termination_message_path.clone(), &last_words)];
        let files = files.into_iter().filter_map(|(target, name)| {
            let target = target.filter(|target| launch.mounts.iter().all(|mount| mount.target != *target))?;
            Some(Mount { target, source: format!("{folder}/{name}"), ..Mount::default() })
        });
        let volumes = launch.mounts.iter().map(|mount| Mount {
            target: Path::new("/").join(&mount.target).to_string_lossy().into(),
            source: mount.source.to_string_lossy().into(),
            read_only: mount.read_only,
            propagation: match mount.propagation {
                Propagation::None => 0,
                Propagation::HostToContainer => 1,
                Propagation::Bidirectional => 2,
            },
            recursively_read_only: mount.recursively_read_only,
        });
        Ok(volumes.chain(files).collect())
    }

    fn security(self) -> Result<Security, Fault> {
        let (wanted, image) = (&self.launch.security, self.image);
        let number = |number: u32| Signed { value: number.into() };
        let user = wanted.user.map(number).or(image.user.clone());
        let user_name = if user.is_some() { "" } else { &image.user_name };
        if wanted.non_root && !user_name.is_empty() {
            return Err(Fault::Config(format!(
                "runAsNonRoot cannot vouch for the image's user {user_name:?}; set securityContext.runAsUser"
            )));
        }
        let user = user.or(user_name.is_empty().then(|| number(0)));
        if wanted.non_root && user == Some(number(0)) {
            return Err(Fault::WouldRunAsRoot);
        }
        if !wanted.image_groups && !self.features.has_strict_groups {
            return Err(unsupported("spec.securityContext.supplementalGroupsPolicy"));
        }
        // Left to itself, the runtime also takes the image's group.
        let names_user = wanted.user.or(wanted.group).is_some();
        let paths = |text: &str| text.split_whitespace().filter(|_| !wanted.privileged).map(str::to_owned).collect();
        let (added, dropped) = (wanted.added_capabilities.clone(), wanted.dropped_capabilities.clone());
        Ok(Security {
            capabilities: Some(Capabilities { added, dropped }),
            privileged: wanted.privileged,
            namespaces: Some(modes(self.launch.namespaces, self.target_id)),
            user: user.filter(|_| names_user),
            user_name: if names_user { user_name.into() } else { String::new() },
            read_only_root: wanted.read_only_root,
            extra_groups: wanted.extra_groups.iter().map(|group| i64::from(*group)).collect(),
            no_new_privileges: wanted.no_new_privileges,
            group: wanted.group.map(number),
            masked_paths: paths(MASKED_PATHS),
            read_only_paths: paths(READ_ONLY_PATHS),
            is_unconfined: Some(Flag { is_set: !wanted.filters_system_calls }),
            has_strict_groups: !wanted.image_groups,
        })
    }
}

fn unsupported(field: &str) -> Fault {
    Fault::Config(format!("this node's container runtime is too old for {field}; remove it"))
}

pub fn limits(resources: Resources) -> Limits {
    let memory_bytes = resources.memory_limit_bytes.unwrap_or(0);
    Limits {
        cpu_period_micros: CPU_PERIOD_MICROS,
        cpu_quota_micros: cpu_quota_micros(resources).unwrap_or(-1),
        cpu_shares: cpu_shares(resources),
        memory_bytes,
        oom_score_adjustment: 0,
        memory_and_swap_bytes: memory_bytes,
    }
}
