//! The runtimes: one contract for all three, and what is the built-in one's alone.

mod built_in;
mod cgroup_v2;
mod confinement;
mod containerd;
mod contract;
mod leaks;
mod sessions;

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::images::registry::{LOGIN, Registry, logins};
use crate::support::*;
use containerd::Containerd;

/// Waits until a container that is not restarted has ended, and returns how.
#[track_caller]
fn ending(cluster: &Cluster, path: &str) -> Value {
    let ended = |pod: &Value| main_container(pod)["state"]["terminated"].clone();
    ended(&cluster.wait(path, "has ended", |pod| ended(pod).is_object()))
}

#[track_caller]
fn await_log(cluster: &Cluster, path: &str, words: &str) -> String {
    cluster.wait(&format!("{path}/log"), &format!("has {words:?}"), |log| log.text().contains(words)).text().into()
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|words| assert!(text.contains(words), "{words:?} is not in {text}"));
}

#[test]
fn the_simulated_runtime_keeps_the_contract() {
    contract::of_every_runtime(&mut Cluster::start(&["--simulated-nodes", "1"]));
}

#[test]
fn the_built_in_runtime_keeps_the_contract() {
    let Some(mut cluster) = Cluster::with_shell() else { return };
    contract::of_every_runtime(&mut cluster);
    contract::of_real_runtimes(&mut cluster);
}

#[test]
fn containerd_keeps_the_contract() {
    let Some(containerd) = Containerd::start() else { return };
    let mut cluster = containerd.cluster();
    assert!(
        cluster.list(NODES)[0]["status"]["nodeInfo"]["containerRuntimeVersion"].text().starts_with("containerd://")
    );
    contract::of_every_runtime(&mut cluster);
    contract::of_real_runtimes(&mut cluster);
    assert!(!containerd.is_empty());
    drop(cluster);
    assert!(containerd.is_empty());
}

#[test]
fn containerd_pulls_with_the_pods_secrets() {
    let Some(containerd) = Containerd::start() else { return };
    let (Some(registry), Some(layer)) = (Registry::start(), archive::shell_layer()) else { return };
    registry.push("team/app", "1", berth_api::architecture(), &[(&layer, layer.clone())]);
    let cluster = containerd.cluster();
    let container = json!({"image": format!("{}/team/app:1", Registry::WITH_TOKENS), "command": ["/bin/true"]});
    let run = |name: &str, login: &str| {
        let content = json!({".dockerconfigjson": logins(Registry::WITH_TOKENS, login)});
        let secret =
            json!({"metadata": {"name": name}, "type": "kubernetes.io/dockerconfigjson", "stringData": content});
        cluster.create("/api/v1/namespaces/default/secrets", secret);
        let fields = json!({"restartPolicy": "Never", "imagePullSecrets": [{"name": name}]});
        cluster.create(PODS, pod(name, spec(container.clone(), fields)))
    };
    run("refused", "team:wrong");
    assert_has(&cluster.wait_event("refused", "Failed"), &["spec.imagePullSecrets"]);
    assert_eq!(ending(&cluster, &run("admitted", LOGIN))["exitCode"], 0);
}

#[test]
fn pods_outlive_containerd_and_stay_with_it() {
    let Some(mut containerd) = Containerd::start() else { return };
    let mut cluster = containerd.cluster();
    let (path, before) = cluster.run_pod("web", contract::polite());
    containerd.restart();
    cluster.run_pod("later", contract::polite());
    assert_eq!(cluster.get(&path), before);
    cluster.delete(&path);
    cluster.wait_gone(&path);

    cluster.kill();
    assert!(stderr_of(&mut cluster.command(&["up", "--listen", "127.0.0.1:0"])).contains("run `berth down` first"));
    assert!(cluster.command(&["down"]).output().unwrap().status.success());
    let absent = cluster.data_dir().join("absent.sock");
    let said = stderr_of(cluster.command(&["up", "--listen", "127.0.0.1:0", "--cri"]).arg(&absent));
    assert!(said.contains(&format!("no container runtime answers at {}", absent.display())), "{said}");
}
