//! The fields of the Container Runtime Interface, `runtime.v1`, that berth uses. Messages of one shape share a type.

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

pub const SANDBOX_READY: i32 = 0;
pub const CONTAINER_RUNNING: i32 = 1;
pub const CONTAINER_EXITED: i32 = 2;

macro_rules! messages {
    ($($(#[$note:meta])* $name:ident { $($tag:tt $field:ident: $type:ty [$($kind:tt)*]),* $(,)? })*) => {$(
        $(#[$note])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $(#[prost($($kind)*, tag = $tag)] pub $field: $type),* }
    )*};
}

messages! {
    /// Names a sandbox, a container, an image or a URL.
    Name { 1 name: String [string] }
    Signed { 1 value: i64 [int64] }
    Unsigned { 1 value: u64 [uint64] }
    Flag { 1 is_set: bool [bool] }
    Inquiry { 1 id: String [string], 2 verbose: bool [bool] }

    Version { 2 name: String [string], 3 version: String [string] }
    RuntimeStatus {
        2 info: Labels [btree_map = "string, string"],
        3 handlers: Vec<Handler> [message, repeated],
        4 has_strict_groups: Option<Flag> [message, optional],
    }
    Handler { 1 name: String [string], 2 has_recursive_read_only: Option<Flag> [message, optional] }

    SandboxConfig {
        1 metadata: Option<SandboxMetadata> [message, optional],
        2 hostname: String [string],
        3 log_directory: String [string],
        4 dns: Option<Dns> [message, optional],
        5 ports: Vec<Port> [message, repeated],
        6 labels: Labels [btree_map = "string, string"],
        7 annotations: Labels [btree_map = "string, string"],
        8 linux: Option<LinuxSandbox> [message, optional],
    }
    SandboxMetadata { 1 name: String [string], 2 uid: String [string], 3 namespace: String [string] }
    Dns {
        1 servers: Vec<String> [string, repeated],
        2 searches: Vec<String> [string, repeated],
        3 options: Vec<String> [string, repeated],
    }
    Port {
        1 protocol: i32 [int32],
        2 container_port: i32 [int32],
        3 host_port: i32 [int32],
        4 host_ip: String [string],
    }
    LinuxSandbox {
        1 cgroup_parent: String [string],
        2 security: Option<SandboxSecurity> [message, optional],
        3 sysctls: Labels [btree_map = "string, string"],
    }
    SandboxSecurity { 1 namespaces: Option<NamespaceModes> [message, optional], 6 privileged: bool [bool] }
    NamespaceModes { 1 network: i32 [int32], 2 pid: i32 [int32], 3 ipc: i32 [int32], 4 target_id: String [string] }
    RunSandbox { 1 config: Option<SandboxConfig> [message, optional] }
    ListSandboxes { 1 filter: Option<SandboxFilter> [message, optional] }
    SandboxFilter { 3 labels: Labels [btree_map = "string, string"] }
    Sandboxes { 1 items: Vec<SandboxStatus> [message, repeated] }
    SandboxAnswer {
        1 status: Option<SandboxNetwork> [message, optional],
        2 info: Labels [btree_map = "string, string"],
    }
    SandboxStatus { 1 id: String [string], 3 state: i32 [int32] }
    SandboxNetwork { 5 address: Option<Name> [message, optional] }

    CreateContainer {
        1 sandbox_id: String [string],
        2 config: Option<ContainerConfig> [message, optional],
        3 sandbox: Option<SandboxConfig> [message, optional],
    }
    ContainerConfig {
        1 metadata: Option<ContainerMetadata> [message, optional],
        2 image: Option<Name> [message, optional],
        3 command: Vec<String> [string, repeated],
        4 args: Vec<String> [string, repeated],
        5 working_dir: String [string],
        6 environment: Labels [btree_map = "string, string"],
        7 mounts: Vec<Mount> [message, repeated],
        9 labels: Labels [btree_map = "string, string"],
        11 log_path: String [string],
        12 stdin: bool [bool],
        13 stdin_once: bool [bool],
        14 tty: bool [bool],
        15 linux: Option<LinuxContainer> [message, optional],
    }
    ContainerMetadata { 1 name: String [string], 2 attempt: u32 [uint32] }
    Mount {
        1 target: String [string],
        2 source: String [string],
        3 read_only: bool [bool],
        5 propagation: i32 [int32],
        7 recursively_read_only: bool [bool],
    }
    LinuxContainer { 1 limits: Option<Limits> [message, optional], 2 security: Option<Security> [message, optional] }
    Limits {
        1 cpu_period_micros: i64 [int64],
        2 cpu_quota_micros: i64 [int64],
        3 cpu_shares: i64 [int64],
        4 memory_bytes: i64 [int64],
        5 oom_score_adjustment: i64 [int64],
        10 memory_and_swap_bytes: i64 [int64],
    }
    Security {
        1 capabilities: Option<Capabilities> [message, optional],
        2 privileged: bool [bool],
        3 namespaces: Option<NamespaceModes> [message, optional],
        5 user: Option<Signed> [message, optional],
        6 user_name: String [string],
        7 read_only_root: bool [bool],
        8 extra_groups: Vec<i64> [int64, repeated],
        11 no_new_privileges: bool [bool],
        12 group: Option<Signed> [message, optional],
        13 masked_paths: Vec<String> [string, repeated],
        14 read_only_paths: Vec<String> [string, repeated],
        15 is_unconfined: Option<Flag> [message, optional],
        17 has_strict_groups: bool [bool],
    }
    Capabilities { 1 added: Vec<String> [string, repeated], 2 dropped: Vec<String> [string, repeated] }
    StopContainer { 1 id: String [string], 2 timeout_seconds: i64 [int64] }
    UpdateContainer { 1 id: String [string], 2 limits: Option<Limits> [message, optional] }
    ListContainers { 1 filter: Option<ContainerFilter> [message, optional] }
    ContainerFilter { 4 labels: Labels [btree_map = "string, string"] }
    Containers { 1 items: Vec<Container> [message, repeated] }
    Container { 1 id: String [string], 5 image: String [string] }
    ContainerAnswer {
        1 status: Option<ContainerStatus> [message, optional],
        2 info: Labels [btree_map = "string, string"],
    }
    ContainerStatus {
        3 state: i32 [int32],
        5 started_nanos: i64 [int64],
        6 finished_nanos: i64 [int64],
        7 exit_code: i32 [int32],
        9 image: String [string],
        10 reason: String [string],
    }
    StatsAnswer { 1 stats: Option<Stats> [message, optional] }
    Stats {
        2 cpu_nanos: Option<Reading> [message, optional],
        3 working_set_bytes: Option<Reading> [message, optional],
        4 layer: Option<LayerUsage> [message, optional],
    }
    Reading { 2 amount: Option<Unsigned> [message, optional] }
    LayerUsage { 3 bytes: Option<Unsigned> [message, optional] }

    ExecRequest {
        1 id: String [string],
        2 command: Vec<String> [string, repeated],
        3 tty: bool [bool],
        4 stdin: bool [bool],
        5 stdout: bool [bool],
        6 stderr: bool [bool],
    }
    AttachRequest {
        1 id: String [string],
        2 stdin: bool [bool],
        3 tty: bool [bool],
        4 stdout: bool [bool],
        5 stderr: bool [bool],
    }

    ImageRequest { 1 image: Option<Name> [message, optional] }
    PullImage { 1 image: Option<Name> [message, optional], 2 login: Option<Auth> [message, optional] }
    Auth { 3 basic: String [string], 5 refresh_token: String [string] }
    /// An image's status has at most one.
    Images { 1 items: Vec<Image> [message, repeated] }
    Image {
        1 id: String [string],
        2 tags: Vec<String> [string, repeated],
        3 digests: Vec<String> [string, repeated],
        4 size_bytes: u64 [uint64],
        5 user: Option<Signed> [message, optional],
        6 user_name: String [string],
        8 is_pinned: bool [bool],
    }
}

impl Name {
    pub fn of(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }
}
