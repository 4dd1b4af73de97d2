//! Real containers, each test in a network namespace of its own.

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::*;

fn run_once(cluster: &Cluster, name: &str, container: Value) -> Value {
    let path = cluster.create(PODS, pod(name, spec(container, json!({"restartPolicy": "Never"}))));
    cluster.wait(&path, "has finished", |pod| ["Succeeded", "Failed"].contains(&pod["status"]["phase"].text()))
}

fn waiting_message(cluster: &Cluster, path: &str) -> String {
    let message = |pod: &Value| main_container(pod)["state"]["waiting"]["message"].text().to_owned();
    message(&cluster.wait(path, "says why it waits", |pod| !message(pod).is_empty()))
}

#[test]
fn a_pod_gets_its_own_address_name_and_environment() {
    let Some(cluster) = Cluster::with_node() else { return };
    cluster.create(
        "/api/v1/namespaces/default/secrets",
        json!({"metadata": {"name": "words"}, "stringData": {"word": "Ahoy"}}),
    );
    let env = json!([
        {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "words", "key": "word"}}},
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
    ]);
    let container = json!({"env": env, "args": ["--greeting", "$(WORD) $$(WORD) at $(IP)"]});
    let pods = ["one", "two"].map(|name| cluster.run_pod(name, spec(container.clone(), json!({}))).1);
    assert_ne!(pods[0]["status"]["podIP"], pods[1]["status"]["podIP"]);
    for pod in &pods {
        assert_eq!(
            greeting_of(pod),
            format!("Ahoy $(WORD) at {} from {}", pod["status"]["podIP"].text(), name_of(pod))
        );
    }
}

#[test]
fn the_security_context_is_enforced_or_the_pod_does_not_start() {
    let Some(cluster) = Cluster::with_node() else { return };
    let context = json!({
        "runAsUser": 1000, "runAsGroup": 2000, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"], "add": ["KILL"]},
    });
    let args = ["--exit=0", "--print=/proc/self/status", "--print=/proc/mounts"];
    run_once(&cluster, "locked", json!({"securityContext": context, "args": args, "workingDir": "/not/in/the/image"}));
    let log = cluster.get(&format!("{PODS}/locked/log"));
    for line in [
        "\nPid: 1\n",
        "Uid: 1000 1000",
        "Gid: 2000 2000",
        "NoNewPrivs: 1",
        "CapBnd: 0000000000000020",
        " / overlay ro,",
    ] {
        assert!(log.text().contains(line), "{line:?} is not in {log}");
    }
    let refusals = [
        ("root", json!({"runAsNonRoot": true}), "securityContext.runAsUser"),
        ("selinux", json!({"seLinuxOptions": {"level": "s0"}}), "spec.containers[0].securityContext.seLinuxOptions"),
    ];
    for (name, context, field) in refusals {
        let path = cluster.create(PODS, pod(name, spec(json!({"securityContext": context}), json!({}))));
        assert!(waiting_message(&cluster, &path).contains(field));
    }
}

#[test]
fn exits_are_reported_and_crashes_back_off() {
    let Some(cluster) = Cluster::with_node() else { return };
    let failed = run_once(&cluster, "once", json!({"args": ["--exit=7"]}));
    assert_eq!(
        (failed["status"]["phase"].text(), main_container(&failed)["state"]["terminated"]["exitCode"].int()),
        ("Failed", 7)
    );
    let path = cluster.create(PODS, pod("again", spec(json!({"args": ["--exit=3"]}), json!({}))));
    assert!(waiting_message(&cluster, &path).starts_with("back-off 10s"));
    assert_eq!(main_container(&cluster.get(&path))["restartCount"], 1);
    assert_eq!(cluster.get(&format!("{path}/log?previous=true")), "Hello from again\n");
}

#[test]
fn init_containers_run_first_and_a_failed_one_fails_the_pod() {
    let Some(cluster) = Cluster::with_node() else { return };
    let with_init = |code: u8| {
        let init = json!({"name": "init", "image": berth_image::OWN_IMAGE, "args": [format!("--exit={code}")]});
        spec(json!({}), json!({"restartPolicy": "Never", "initContainers": [init]}))
    };
    let (_, ready) = cluster.run_pod("good", with_init(0));
    assert_eq!(ready["status"]["initContainerStatuses"][0]["state"]["terminated"]["reason"], "Completed");
    let failed = cluster
        .wait(&cluster.create(PODS, pod("bad", with_init(1))), "fails", |pod| pod["status"]["phase"] == "Failed");
    assert!(main_container(&failed)["state"]["waiting"].is_object());
}

#[test]
fn a_failure_to_start_names_the_cause_and_the_field() {
    let Some(cluster) = Cluster::with_node() else { return };
    let limit = |memory| json!({"limits": {"memory": memory}});
    let cases = [
        (
            "starved",
            json!({"resources": limit("64Ki")}),
            "OOMKilled",
            "limit of 64Ki; raise spec.containers[0].resources",
        ),
        ("greedy", json!({"resources": limit("32Mi"), "args": ["--allocate=200"]}), "OOMKilled", "limit of 32Mi"),
        ("typo", json!({"command": ["/nope"]}), "StartError", "change spec.containers[0].command"),
        (
            "absent",
            json!({"image": "example.test/none:1", "imagePullPolicy": "Never"}),
            "ErrImageNeverPull",
            "spec.containers[0].imagePullPolicy",
        ),
        (
            "unset",
            json!({"envFrom": [{"configMapRef": {"name": "late"}}]}),
            "Failed",
            "envFrom[0]: configmaps default/late",
        ),
    ];
    for (name, container, reason, words) in cases {
        cluster.create(PODS, pod(name, spec(container, json!({}))));
        let message = cluster.wait_event(name, reason);
        assert!(message.contains(words), "{message}");
    }
    cluster.create(CONFIG_MAPS, named("late"));
    cluster.wait(&format!("{PODS}/unset"), "starts", is_ready);
}

#[test]
fn the_real_exit_code_is_published_before_the_pod_goes() {
    let Some(cluster) = Cluster::with_node() else { return };
    for (name, args, code) in [("polite", json!([]), 0), ("deaf", json!(["--ignore-term"]), 137)] {
        let grace = if code == 0 { 3600 } else { 1 };
        cluster.run_pod(name, spec(json!({"args": args}), json!({"terminationGracePeriodSeconds": grace})));
        let mut events = cluster.watch(&format!("{PODS}?watch=true&fieldSelector=metadata.name={name}"));
        assert_eq!(cluster.evict(name).0, 201);
        let last = events.find(|event| event["type"] == "DELETED").unwrap();
        assert_eq!(main_container(&last["object"])["state"]["terminated"]["exitCode"], code);
    }
    assert!(cluster.wait_event("deaf", "GracePeriodExceeded").contains("SIGTERM"));
}

#[test]
fn logs_can_be_followed_and_cut() {
    let Some(cluster) = Cluster::with_node() else { return };
    let (path, pod) = cluster.run_pod("web", spec(json!({"args": ["--print=/etc/hostname"]}), json!({})));
    greeting_of(&pod);
    cluster.wait(&format!("{path}/log?tailLines=2"), "has the last lines", |log| log == "web\n\n");
    assert_eq!(cluster.get(&format!("{path}/log?limitBytes=5")), "Hello");
    let mut followed = cluster.send("GET", &format!("{path}/log?follow=true&tailLines=0"), &[], b"").unwrap();
    cluster.delete(&path);
    assert_eq!(followed.body_mut().read_to_string().unwrap(), "Got SIGTERM\n");
}

#[test]
fn pods_deleted_while_they_start_leave_nothing_behind() {
    let Some(cluster) = Cluster::with_node() else { return };
    cluster.run_pod("first", plain_spec());
    let path = cluster.create(DEPLOYMENTS, workload("web", 12, plain_spec()));
    until("one is ready", || cluster.pods_of("web").iter().any(is_ready));
    cluster.delete(&path);
    cluster.delete(&format!("{PODS}/first?gracePeriodSeconds=0"));
    cluster.wait(PODS, "is empty", |list| list["items"].items().is_empty());
    for folder in ["containers", "pods"] {
        until("its files are gone", || cluster.data_dir().join(folder).read_dir().unwrap().next().is_none());
    }
    until("only the bridge is left", || berth_links() == 1);
}

pub fn berth_links() -> usize {
    std::fs::read_to_string("/proc/thread-self/net/dev").unwrap().matches("berth").count()
}
