//! What a container runtime's errors mean.

use berth_api::{JsonExt, Quantity};

use super::Case;
use super::container::Container;
use crate::inquiry::Inquiry;
use crate::words::{between, mentions};
use crate::{Cause, Finding};

/// The runtime itself blames the limit.
const LIMIT_BLAMED: [&str; 6] = [
    "memory limit too low",
    "init was oom-killed",
    "cannot start within its memory limit",
    "minimum memory limit",
    "too low; should be at least",
    "unable to set memory limit",
];
/// runc and CRI-O talk to a container's first process through a pipe, and see only that the other end has gone.
const PEER_GONE: [&str; 4] = ["broken pipe", "connection reset", "signal: killed", "cannot allocate memory"];
/// The same words come from registries and daemons.
const OTHER_PEERS: [&str; 7] = ["layer", "image", "pull", "tcp", "http", ".sock", "transport"];
const RUNTIME_SPEAKS: [&str; 9] = [
    "init-p",
    "init pipe",
    "from pipe",
    "_linux.go",
    "runc",
    "crun",
    "oci runtime",
    "container create failed",
    "json message",
];
/// Above this, a limit is not what kills a process that has yet to run its program.
const MAX_SUSPECT_LIMIT_BYTES: i64 = 64 << 20;
/// How a kubelet's paths name the volumes that it keeps in memory.
const IN_MEMORY: [&str; 3] = ["~projected", "~secret", "~downward-api"];
const MAX_STARVING_LIMIT_BYTES: i64 = 1 << 20;

fn slip(limit: Quantity) -> Option<&'static str> {
    limit.to_string().ends_with('m').then_some("the suffix m means thousandths of a byte; mebibytes are Mi")
}

impl Inquiry<'_> {
    pub(super) fn start_error(&self, case: &Case, container: &Container, said: &str) -> Finding {
        if let Some(finding) = self.early_death(case, container, said) {
            return finding;
        }
        let field = |name: &str| self.field(case.subject, &format!("{}{name}", container.path));
        let phrases = ["exec: \"", "executable file", "exec format error", "no command", "exec container process"];
        if mentions(said, &phrases) {
            let program =
                between(said, "exec: \"", "\"").or(container.spec["command"][0].as_str()).unwrap_or("a command");
            let reason =
                format!("{} cannot run {program} in the image {}", container.title(), container.spec["image"].text());
            return Finding::new(Cause::CommandNotRunnable, reason)
                .citing([said])
                .fix(format!("Correct {}.", field(".command")));
        }
        let cause =
            if mentions(said, &["error mounting", "subpath"]) { Cause::MountFailed } else { Cause::StartFailed };
        Finding::new(cause, format!("its node cannot set up {}", container.title()))
            .citing([said])
            .fix(format!("Correct what the message names in {}, or on the node.", field("")))
    }

    /// The sandbox runs under the sum of the containers' limits.
    pub(super) fn sandbox_error(&self, case: &Case, said: &str) -> Finding {
        // The sandbox is named after the pod and its namespace, which may well have these words.
        let sandbox = format!("{}_{}", case.pod.key.name, case.pod.key.namespace);
        let is_network = mentions(&said.replace(&sandbox, ""), &["network", "cni"]);
        let tightest =
            case.containers.iter().min_by_key(|it| it.memory_limit().map_or(i64::MAX, |limit| limit.units()));
        let death = tightest.filter(|_| !is_network).and_then(|container| self.early_death(case, container, said));
        death.unwrap_or_else(|| {
            let (part, place) =
                if is_network { ("network", "network plugin") } else { ("sandbox", "container runtime") };
            Finding::new(Cause::SandboxFailed, format!("its node cannot set up its {part}"))
                .citing([said])
                .fix(format!("Check the {place} on node {}.", case.pod.node.as_deref().unwrap_or_default()))
        })
    }

    pub(super) fn early_death(&self, case: &Case, container: &Container, said: &str) -> Option<Finding> {
        let is_certain = mentions(said, &LIMIT_BLAMED);
        let is_peer_gone =
            mentions(said, &PEER_GONE) || said.split(|c: char| !c.is_alphanumeric()).any(|it| it == "EOF");
        let is_tight = container.memory_limit().is_some_and(|limit| limit.units() <= MAX_SUSPECT_LIMIT_BYTES);
        let is_from_runtime = mentions(said, &RUNTIME_SPEAKS) || is_tight && !mentions(said, &OTHER_PEERS);
        if !(is_certain || is_peer_gone && is_from_runtime) {
            return None;
        }
        let Some(limit) = container.memory_limit().filter(|_| is_certain || is_tight) else {
            let reason = format!(
                "{} dies as it starts, likely because its node is short of memory or processes",
                container.title()
            );
            let fix = format!(
                "Look for OOM kills in the kernel log of node {}.",
                case.pod.node.as_deref().unwrap_or_default()
            );
            return Some(Finding::new(Cause::StartFailed, reason).likely_if(true).citing([said]).fix(fix));
        };
        let reason = match is_certain {
            true => format!("{} cannot start within its memory limit of {limit}", container.title()),
            false => format!("{} dies as it starts, likely killed at its memory limit of {limit}", container.title()),
        };
        let finding = Finding::new(Cause::MemoryLimitTooLow, reason).likely_if(!is_certain).citing([said]);
        Some(self.raise_memory(finding.citing(slip(limit)), case, container))
    }

    /// A kubelet keeps tokens and Secrets on a tmpfs that is no larger than the pod's memory limit.
    pub(super) fn starved_volume(&self, case: &Case, said: &str) -> Option<Finding> {
        let is_full = mentions(said, &["no space left on device"]) && mentions(said, &IN_MEMORY);
        let limits = case.containers.iter().filter_map(|container| Some((container, container.memory_limit()?)));
        let (container, limit) = limits
            .min_by_key(|(_, limit)| limit.units())
            .filter(|(_, limit)| is_full && limit.units() <= MAX_STARVING_LIMIT_BYTES)?;
        let reason = format!("the memory limit of {limit} of {} leaves no room for its volumes", container.title());
        let finding = Finding::new(Cause::MemoryLimitTooLow, reason).citing([said]).citing(slip(limit));
        Some(self.raise_memory(finding, case, container))
    }

    pub(super) fn raise_memory(&self, finding: Finding, case: &Case, container: &Container) -> Finding {
        let field = self.field(case.subject, &format!("{}.resources.limits.memory", container.path));
        let doubled = container.memory_limit().map_or(0, |limit| limit.units().saturating_mul(2));
        let amount = crate::words::amount("memory", doubled.max(MAX_SUSPECT_LIMIT_BYTES));
        let template =
            self.template(case.subject).filter(|it| it.is_editable() && container.path.starts_with("containers"));
        let name = crate::words::quoted(container.name);
        let command =
            template.map(|it| format!("{} -c {name} --limits=memory={amount}", it.reference.kubectl("set resources")));
        let command = command.map(|edit| self.with_replacement(case.subject, edit));
        finding.fix_by(format!("Raise {field}; try {amount}."), command)
    }
}
