//! Security contexts, host namespaces, and what each operating system allows of them.

use berth_api::{JsonExt, check_subdomain};
use serde_json::Value;

use super::pod::all_containers;
use super::syntax::{check_descending, rule};
use super::{Field, Problems, Syntax};

const LINUX_ONLY: [&str; 15] = [
    "allowPrivilegeEscalation",
    "appArmorProfile",
    "capabilities",
    "fsGroup",
    "fsGroupChangePolicy",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsUser",
    "seLinuxChangePolicy",
    "seLinuxOptions",
    "seccompProfile",
    "supplementalGroups",
    "supplementalGroupsPolicy",
];

pub fn of_pod(spec: &Field, problems: &mut Problems) {
    let context = spec.at("securityContext");
    shared(&context, spec, problems);
    problems.one_of(&context.at("fsGroupChangePolicy"), &["Always", "OnRootMismatch"]);
    problems.one_of(&context.at("supplementalGroupsPolicy"), &["Merge", "Strict"]);
    problems.one_of(&context.at("seLinuxChangePolicy"), &["Recursive"]);
    context.each("sysctls").for_each(|sysctl| self::sysctl(&sysctl.at("name"), spec, problems));
    problems.unique(context.each("sysctls").map(|sysctl| sysctl.at("name")));
    if spec["shareProcessNamespace"].flag() && spec["hostPID"].flag() {
        problems.invalid(
            &context.child("shareProcessNamespace", &spec["shareProcessNamespace"]),
            "cannot be enabled together with hostPID",
        );
    }
    if spec["hostUsers"] == false {
        const WHY: &str = "cannot be set when hostUsers is false";
        for (name, shown) in [("hostNetwork", "hostNetwork"), ("hostPID", "HostPID"), ("hostIPC", "HostIPC")] {
            spec.present(name).inspect(|field| problems.forbidden(&spec.child(shown, field.value), WHY));
        }
        all_containers(spec).for_each(|container| problems.all_forbidden(&container, &["volumeDevices"], WHY));
    }
    if let Some(system) = spec.present("os")
        && problems.required(&system.at("name"))
    {
        problems.one_of(&system.holding(&system["name"]), &["linux", "windows"]);
    }
    if spec["os"]["name"] == "windows" {
        let fields = ["hostUsers", "hostPID", "hostIPC", "shareProcessNamespace", "securityContext.sysctls"];
        problems.all_forbidden(spec, &fields, "cannot be set for a Windows pod");
    }
    host_processes(spec, problems);
}

pub fn of_container(context: &Field, spec: &Value, problems: &mut Problems) {
    shared(context, spec, problems);
    problems.one_of(&context.at("procMount"), &["Default", "Unmasked"]);
    if context["procMount"] == "Unmasked" && spec["hostUsers"] != false {
        problems.invalid(&context.at("procMount"), "hostUsers must be false to use Unmasked");
    }
    let administers = context["capabilities"]["add"].items().iter().any(|name| name == "CAP_SYS_ADMIN");
    if context["allowPrivilegeEscalation"] == false && (context["privileged"].flag() || administers) {
        problems.invalid(context, "allowPrivilegeEscalation cannot be false with privileged or CAP_SYS_ADMIN");
    }
}

/// What the contexts of pods and containers have in common.
fn shared(context: &Field, spec: &Value, problems: &mut Problems) {
    let single = ["runAsUser", "runAsGroup", "fsGroup"].into_iter().filter_map(|name| context.present(name));
    single.chain(context.each("supplementalGroups")).for_each(|id| problems.within(&id, 0..=i32::MAX.into()));
    context.present("seccompProfile").inspect(|it| profile(it, check_descending, problems));
    context.present("appArmorProfile").inspect(|it| profile(it, check_apparmor_name, problems));
    if let Some(options) = context.present("windowsOptions") {
        problems.text(&options.at("gmsaCredentialSpecName"), check_subdomain);
        problems.text(&options.at("gmsaCredentialSpec"), |text| {
            rule((1..=64 << 10).contains(&text.len()), "must not be empty or larger than 64 KiB")
        });
        problems.text(&options.at("runAsUserName"), check_windows_user);
    }
    match spec["os"]["name"].text() {
        "linux" => problems.all_forbidden(context, &["windowsOptions"], "cannot be set for a Linux pod"),
        "windows" => problems.all_forbidden(context, &LINUX_ONLY, "cannot be set for a Windows pod"),
        _ => {}
    }
}

fn profile(profile: &Field, check_name: fn(&str) -> Syntax, problems: &mut Problems) {
    problems.required_one_of(&profile.at("type"), &["Localhost", "RuntimeDefault", "Unconfined"]);
    let name = profile.at("localhostProfile");
    match (profile["type"] == "Localhost", name.is_null()) {
        (true, true) => problems.missing(&name, "must be set when type is Localhost"),
        (true, false) => problems.text(&name, check_name),
        (false, false) => problems.invalid(&name, "can only be set when type is Localhost"),
        (false, true) => {}
    }
}

fn check_apparmor_name(name: &str) -> Syntax {
    rule((1..4096).contains(&name.len()) && name.trim() == name, "must be 1 to 4095 bytes, with no space at either end")
}

fn check_windows_user(text: &str) -> Syntax {
    let (domain, user) = text.split_once('\\').unwrap_or(("", text));
    let is_user = user.len() <= 104
        && !user.trim_matches(['.', ' ']).is_empty()
        && !user.contains(|c: char| "\"/\\:;|=,+*?<>@[]".contains(c));
    let is_domain =
        domain.len() < 256 && !domain.starts_with('.') && !domain.contains(|c: char| "/:*?\"<>|".contains(c));
    rule(is_user && is_domain && !text.contains(char::is_control), "must be a Windows USER or DOMAIN\\USER")
}

fn sysctl(name: &Field, spec: &Value, problems: &mut Problems) {
    const IPC: [&str; 4] = ["kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue."];
    let dotted = name.text().replace('/', ".");
    if check_subdomain(&dotted.replace('_', "-")).is_err() {
        problems.invalid(name, "must be lower-case words separated by '.' or '/'");
    } else if spec["hostNetwork"].flag() && dotted.starts_with("net.") {
        problems.invalid(name, "may not be specified when hostNetwork is true");
    } else if spec["hostIPC"].flag() && IPC.iter().any(|prefix| dotted.starts_with(prefix)) {
        problems.invalid(name, "may not be specified when hostIPC is true");
    }
}

fn host_processes(spec: &Field, problems: &mut Problems) {
    const PATH: &str = "securityContext.windowsOptions.hostProcess";
    let of_pod = spec.present(PATH).map(|field| field.flag());
    let (mut some, mut all) = (false, true);
    for container in all_containers(spec) {
        let own = container.present(PATH);
        if let Some(own) = own.as_ref().filter(|own| of_pod.is_some_and(|of_pod| of_pod != own.flag())) {
            problems.invalid(own, "must be the same as the pod's");
        }
        let is_host_process = own.map(|own| own.flag()).or(of_pod).unwrap_or(false);
        (some, all) = (some || is_host_process, all && is_host_process);
    }
    if some && !all {
        problems.invalid_value(spec, &"".into(), "if one container is a hostProcess, all must be");
    }
    if some && !spec["hostNetwork"].flag() {
        problems.invalid(&spec.at("hostNetwork"), "must be true if a container is a hostProcess");
    }
}
