//! What a node may rely on, whichever runtime it has.

use berth_api::JsonExt;
use serde_json::{Value, json};

use super::confinement::{self, output_of};
use super::{assert_has, await_log, ending, sessions};
use crate::support::*;

pub const UNTIL_TERM: &str = "trap 'exit 0' TERM; sleep 999 & wait";

pub fn polite() -> Value {
    script(UNTIL_TERM, json!({}), json!({"terminationGracePeriodSeconds": 3600}))
}

/// The annotation has a simulated pod do what the script does.
fn acted(name: &str, spec: Value, annotation: &str, value: &str) -> Value {
    json!({"metadata": {"name": name, "annotations": {format!("simulated.berth.dev/{annotation}"): value}}, "spec": spec})
}

pub fn code_at_deletion(cluster: &Cluster, name: &str) -> i64 {
    let mut events = cluster.watch(&format!("{PODS}?watch=true&fieldSelector=metadata.name={name}"));
    cluster.delete(&format!("{PODS}/{name}"));
    let last = events.find(|event| event["type"] == "DELETED").unwrap();
    main_container(&last["object"])["state"]["terminated"]["exitCode"].as_i64().unwrap()
}

pub fn of_every_runtime(cluster: &mut Cluster) {
    let failing = script("exit 7", json!({}), json!({"restartPolicy": "Never"}));
    let failing = cluster.create(PODS, acted("failing", failing, "exit-code", "7"));
    let deaf = script("exec sleep 999", json!({}), json!({"terminationGracePeriodSeconds": 1}));
    let deaf = cluster.create(PODS, acted("deaf", deaf, "ignore-sigterm", "true"));
    let (path, before) = cluster.run_pod("polite", polite());
    assert_eq!(ending(cluster, &failing)["exitCode"], 7);
    assert_ne!(cluster.wait(&deaf, "is ready", is_ready)["status"]["podIP"], before["status"]["podIP"]);

    cluster.restart();
    assert_ne!(cluster.run_pod("later", polite()).1["status"]["podIP"], before["status"]["podIP"]);
    assert_eq!(main_container(&cluster.get(&path)), main_container(&before));
    assert_eq!(["later", "polite", "deaf"].map(|name| code_at_deletion(cluster, name)), [0, 0, 137]);
}

pub fn of_real_runtimes(cluster: &mut Cluster) {
    a_process_gets_what_its_pod_says(cluster);
    failures_name_their_cause(cluster);
    confinement::mounts_are_honoured(cluster);
    confinement::namespaces_are_shared_as_asked(cluster);
    confinement::system_calls_are_filtered(cluster);
    confinement::huge_pages_are_as_on_the_host(cluster);
    confinement::limits_change_in_place(cluster);
    if require("kubectl").is_some() {
        sessions::exec_joins_the_container(cluster);
        sessions::attach_carries_input_and_output(cluster);
    }
    if require("nft").is_some() {
        a_pod_is_reached_by_service_name_and_host_port(cluster);
    }
    logs_are_rotated(cluster);
    down_stops_a_pod_and_up_brings_it_back(cluster);
}

fn a_process_gets_what_its_pod_says(cluster: &Cluster) {
    let context = json!({
        "runAsUser": 1000, "runAsGroup": 2000, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"], "add": ["KILL"]},
    });
    let container = json!({"securityContext": context, "workingDir": "/w", "env": [{"name": "WORD", "value": "ahoy"}]});
    let text = "echo $WORD $PWD; id; cat /etc/hosts; grep -E 'CapBnd|NoNewPrivs' /proc/1/status; touch /x";
    let log = output_of(cluster, "told", text, container, json!({}));
    assert_has(
        &log,
        &["ahoy /w\n", "uid=1000 gid=2000", "\ttold\n", "CapBnd:\t0000000000000020", "NoNewPrivs:\t1", "Read-only"],
    );
}

fn failures_name_their_cause(cluster: &Cluster) {
    let cases = [
        ("typo", json!({"command": ["nope"]}), "StartError", "change spec.containers[0].command"),
        ("starved", json!({"resources": {"limits": {"memory": "64Ki"}}}), "OOMKilled", "limit of 64Ki; raise"),
        ("root", json!({"securityContext": {"runAsNonRoot": true}}), "Failed", "securityContext.runAsUser"),
    ];
    for (name, mut container, reason, words) in cases {
        container.set("image", archive::SHELL_IMAGE);
        let path = cluster.create(PODS, pod(name, spec(container, json!({"restartPolicy": "Never"}))));
        let message = cluster.wait_event(name, reason);
        assert!(message.contains(words), "{message}");
        cluster.delete(&path);
    }
}

fn a_pod_is_reached_by_service_name_and_host_port(cluster: &Cluster) {
    let ports = json!({"ports": [{"containerPort": 8080, "hostPort": 8081}]});
    let (_, web) = cluster.run_pod("web", script(&format!("httpd -p 8080 -h /etc; {UNTIL_TERM}"), ports, json!({})));
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]});
    cluster.create("/api/v1/namespaces/default/services", json!({"metadata": {"name": "front"}, "spec": spec}));
    let text = "until wget -qO- http://front/hostname; do sleep 0.2; done";
    assert!(output_of(cluster, "client", text, json!({}), json!({})).ends_with("web\nend\n"));
    until("the host port answers", || std::net::TcpStream::connect((web["status"]["hostIP"].text(), 8081)).is_ok());
}

fn logs_are_rotated(cluster: &Cluster) {
    let text = format!("head -c 11000000 /dev/zero; {UNTIL_TERM}");
    let (path, pod) = cluster.run_pod("chatty", script(&text, json!({}), json!({})));
    let earlier = |root: &str| cluster.data_dir().join(root).join(pod["metadata"]["uid"].text()).join("main.0/log.1");
    until("the log is rotated", || earlier("containers").exists() || earlier("cri/pods").exists());
    cluster.delete(&path);
    cluster.wait_gone(&path);
}

fn down_stops_a_pod_and_up_brings_it_back(cluster: &mut Cluster) {
    let text = "trap 'echo bye; exit 0' TERM; echo hello; sleep 999 & wait";
    let (path, _) = cluster.run_pod("back", script(text, json!({}), json!({"restartPolicy": "OnFailure"})));
    await_log(cluster, &path, "hello");
    assert!(cluster.command(&["down"]).output().unwrap().status.success());
    cluster.restart();
    let back = cluster.wait(&path, "runs again", |pod| main_container(pod)["restartCount"] == 1 && is_ready(pod));
    assert_eq!(main_container(&back)["lastState"]["terminated"]["reason"], "Terminated");
    assert_eq!(cluster.get(&format!("{path}/log?previous=true")), "hello\nbye\n");
}
