//! The controls of the baseline and restricted levels.

use std::collections::BTreeSet;

use berth_api::JsonExt;
use serde_json::Value;

use super::{Level, Policy};

const DEFAULT_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP \
    SETGID SETPCAP SETUID SYS_CHROOT";
const SAFE_VOLUMES: &str =
    "name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret";
/// Each with the minor version that first allowed it.
const SAFE_SYSCTLS: [(&str, u32); 12] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
];

pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers", "ephemeralContainers"].into_iter().flat_map(|list| spec[list].items())
}

/// The name of each control that `pod`, or a pod template, breaks, and what to change.
pub fn violations(policy: Policy, pod: &Value) -> Vec<(&'static str, String)> {
    let mut audit = Audit { pod, spec: &pod["spec"], policy, found: Vec::new() };
    if policy.level >= Level::Baseline {
        audit.baseline();
    }
    if policy.level == Level::Restricted {
        audit.restricted();
    }
    audit.found
}

struct Audit<'a> {
    pod: &'a Value,
    spec: &'a Value,
    policy: Policy,
    found: Vec<(&'static str, String)>,
}

impl<'a> Audit<'a> {
    fn baseline(&mut self) {
        let (spec, minor) = (self.spec, self.policy.minor);
        self.app_armor();
        if !self.is_restricted_since(22) {
            self.added_capabilities("non-default capabilities", DEFAULT_CAPABILITIES);
        }
        let shared = ["hostNetwork", "hostPID", "hostIPC"].into_iter().filter(|name| spec[name].flag());
        self.report("host namespaces", shared.map(|name| format!("{name}=true")).collect::<Vec<_>>().join(", "), "");
        if self.policy.level == Level::Baseline {
            let volumes = spec["volumes"].items().iter().filter(|volume| !volume["hostPath"].is_null());
            self.report("hostPath volumes", named("volume", volumes), "");
        }
        let has_host_port = |it: &&Value| it["ports"].items().iter().any(|port| port["hostPort"].int() != 0);
        self.report("hostPort", named("container", containers(spec).filter(has_host_port)), " must not set hostPort");
        let reaching_out = containers(spec).filter(|container| minor >= 34 && names_a_host(container));
        self.report("probe or lifecycle host", named("container", reaching_out), " must not set host");
        let privileged = self.containers(|context| context["privileged"].flag());
        self.report("privileged", privileged, " must not set securityContext.privileged=true");
        let unmasked = self.containers(|context| !["", "Default"].contains(&context["procMount"].text()));
        self.report("procMount", unmasked, " must not set securityContext.procMount to \"Unmasked\"");
        let labelled = self.anyone(|context| has_own_label(&context["seLinuxOptions"], minor));
        self.report("seLinuxOptions", labelled, " must not set a user, role or unusual type in seLinuxOptions");
        if !self.is_restricted_since(19) {
            self.unconfined_seccomp();
        }
        let sysctls = spec["securityContext"]["sysctls"].items().iter().map(|sysctl| sysctl["name"].text());
        let is_unsafe = |name: &&str| !SAFE_SYSCTLS.iter().any(|(safe, since)| safe == name && minor >= *since);
        self.report("forbidden sysctls", sysctls.filter(is_unsafe).collect::<Vec<_>>().join(", "), "");
        let on_host = self.anyone(|context| context["windowsOptions"]["hostProcess"].flag());
        self.report("hostProcess", on_host, " must not set securityContext.windowsOptions.hostProcess=true");
    }

    fn restricted(&mut self) {
        let is_linux = self.spec["os"]["name"] != "windows" || self.policy.minor < 25;
        if is_linux && self.is_restricted_since(8) {
            let who = self.containers(|context| context["allowPrivilegeEscalation"] != false);
            self.report(
                "allowPrivilegeEscalation != false",
                who,
                " must set securityContext.allowPrivilegeEscalation=false",
            );
        }
        if is_linux && self.is_restricted_since(22) {
            let who = self.containers(|context| !context["capabilities"]["drop"].items().iter().any(|it| it == "ALL"));
            self.report("unrestricted capabilities", who, " must set securityContext.capabilities.drop=[\"ALL\"]");
            self.added_capabilities("unrestricted capabilities", "NET_BIND_SERVICE");
        }
        let is_unsafe = |volume: &&Value| volume.entries().any(|(source, _)| !lists(SAFE_VOLUMES, source));
        let volumes = named("volume", self.spec["volumes"].items().iter().filter(is_unsafe));
        self.report("restricted volume types", volumes, " must use a claim, or a type that stays inside the pod");
        let root = self.anyone(|context| context["runAsNonRoot"] == false);
        self.report("runAsNonRoot != true", root, " must not set securityContext.runAsNonRoot=false");
        self.require("runAsNonRoot != true", "runAsNonRoot", " must set securityContext.runAsNonRoot=true");
        let root = self.anyone(|context| self.is_restricted_since(23) && context["runAsUser"] == 0);
        self.report("runAsUser=0", root, " must not set runAsUser=0");
        if is_linux && self.is_restricted_since(19) {
            self.unconfined_seccomp();
            let advice = " must set securityContext.seccompProfile.type to \"RuntimeDefault\" or \"Localhost\"";
            self.require("seccompProfile", "seccompProfile", advice);
        }
    }

    fn app_armor(&mut self) {
        let who = self.anyone(|context| context["appArmorProfile"]["type"] == "Unconfined");
        self.report("forbidden AppArmor profile", who, " must not set AppArmor profile type to \"Unconfined\"");
        for (key, profile) in self.pod["metadata"]["annotations"].entries() {
            let is_confined =
                ["", "runtime/default"].contains(&profile.text()) || profile.text().starts_with("localhost/");
            if key.starts_with("container.apparmor.security.beta.kubernetes.io/") && !is_confined {
                self.report("forbidden AppArmor profile", format!("annotation {key} must not be {profile}"), "");
            }
        }
    }

    fn unconfined_seccomp(&mut self) {
        let who = self.anyone(|context| context["seccompProfile"]["type"] == "Unconfined");
        self.report("seccompProfile", who, " must not set securityContext.seccompProfile.type to \"Unconfined\"");
    }

    fn added_capabilities(&mut self, control: &'static str, allowed: &str) {
        let added = |context: &'a Value| {
            context["capabilities"]["add"].items().iter().filter(|name| !lists(allowed, name.text()))
        };
        let names: BTreeSet<_> =
            containers(self.spec).flat_map(|it| added(&it["securityContext"])).map(Value::to_string).collect();
        let advice =
            format!(" must not include {} in securityContext.capabilities.add", Vec::from_iter(names).join(", "));
        self.report(control, self.containers(|context| added(context).next().is_some()), &advice);
    }

    /// Each container must have `field`, or get it from the pod.
    fn require(&mut self, control: &'static str, field: &str, advice: &str) {
        let who = self.containers(|context| context[field].is_null() && self.spec["securityContext"][field].is_null());
        if !who.is_empty() {
            self.report(control, format!("pod or {who}"), advice);
        }
    }

    fn is_restricted_since(&self, minor: u32) -> bool {
        self.policy.level == Level::Restricted && self.policy.minor >= minor
    }

    /// Names the containers whose security context is at fault.
    fn containers(&self, at_fault: impl Fn(&'a Value) -> bool) -> String {
        named("container", containers(self.spec).filter(|container| at_fault(&container["securityContext"])))
    }

    /// Like `containers`, for a setting that the pod has too.
    fn anyone(&self, at_fault: impl Fn(&'a Value) -> bool) -> String {
        match (at_fault(&self.spec["securityContext"]), self.containers(at_fault)) {
            (false, containers) => containers,
            (true, containers) if containers.is_empty() => "pod".into(),
            (true, containers) => format!("pod and {containers}"),
        }
    }

    /// Does nothing if there is no culprit.
    fn report(&mut self, control: &'static str, culprits: String, advice: &str) {
        match self.found.last_mut() {
            _ if culprits.is_empty() => {}
            Some((last, detail)) if *last == control => *detail += &format!("; {culprits}{advice}"),
            _ => self.found.push((control, culprits + advice)),
        }
    }
}

fn lists(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

fn named<'a>(noun: &str, items: impl Iterator<Item = &'a Value>) -> String {
    match &items.map(|item| item["name"].to_string()).collect::<Vec<_>>()[..] {
        [] => String::new(),
        [one] => format!("{noun} {one}"),
        several => format!("{noun}s {}", several.join(", ")),
    }
}

fn names_a_host(container: &Value) -> bool {
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|name| &container[name]);
    let mut handlers = probes.into_iter().chain(container["lifecycle"].entries().map(|(_, hook)| hook));
    handlers.any(|handler| ["httpGet", "tcpSocket"].iter().any(|action| !handler[action]["host"].text().is_empty()))
}

fn has_own_label(options: &Value, minor: u32) -> bool {
    let is_usual = match options["type"].text() {
        "" | "container_t" | "container_init_t" | "container_kvm_t" => true,
        other => other == "container_engine_t" && minor >= 31,
    };
    !is_usual || !options["user"].text().is_empty() || !options["role"].text().is_empty()
}
