//! What starts and stops when: sidecars, hooks, deadlines and ephemeral containers.

use super::*;

/// Notes its start and its SIGTERM.
fn noting(name: &str, more: Value) -> Value {
    let text =
        format!("trap 'echo -{name} >>/board/order; exit 3' TERM; echo +{name} >>/board/order; sleep 600 & wait");
    shell(name, &text, more)
}

fn has_noted(name: &str) -> String {
    format!("until grep -q +{name} /board/order; do sleep 0.05; done")
}

fn sidecar(name: &str) -> Value {
    let mut started = exec(&has_noted(name));
    started.set("timeoutSeconds", 60);
    noting(name, json!({"restartPolicy": "Always", "startupProbe": started}))
}

#[test]
fn sidecars_and_hooks_keep_their_order() {
    let Some(mut cluster) = Cluster::with_shell() else { return };
    let board = Board::new();
    let hooks = json!({
        "postStart": exec(&format!("{}; echo post >>/board/order", has_noted("main"))),
        "preStop": exec("echo pre >>/board/order"),
    });
    let spec = json!({
        "initContainers": [sidecar("a"), shell("init", "echo init >>/board/order", json!({})), sidecar("b")],
        "containers": [noting("main", json!({"lifecycle": hooks})), shell("last", &format!("echo last >>/board/order; {STAY}"), json!({}))],
    });
    let path = board.create(&cluster, "all", spec);
    let start = ["+a", "init", "+b", "+main", "post", "last"];
    until("all have started", || board.lines("order").len() == start.len());
    assert_eq!(board.lines("order"), start);
    cluster.wait(&path, "is ready", is_ready);

    // The pod's namespaces go with the node, so its init containers run again.
    assert!(cluster.command(&["down"]).output().unwrap().status.success());
    board.take("order");
    cluster.restart();
    until("all have started again", || board.lines("order").len() == start.len());
    assert_eq!(board.lines("order"), start);

    cluster.delete(&path);
    cluster.wait_gone(&path);
    assert_eq!(board.lines("order")[start.len()..], ["pre", "-main", "-b", "-a"]);

    board.take("order");
    let job = json!({"restartPolicy": "Never", "initContainers": [sidecar("a")]});
    let done = cluster.wait_phase(&board.create(&cluster, "job", script("true", json!({}), job)), "Succeeded");
    assert_eq!(done["status"]["initContainerStatuses"][0]["state"]["terminated"]["exitCode"], 3);
}

#[test]
fn nothing_holds_up_a_pod_that_must_end() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let create = |name, container, spec| cluster.create(PODS, pod(name, script(STAY, container, spec)));
    let patient = json!({"terminationGracePeriodSeconds": 3600});
    let deaf = script("exec sleep 600", json!({"lifecycle": {"postStart": exec("sleep 600")}}), patient.clone());
    let hooked = cluster.create(PODS, pod("hooked", deaf));
    let volumes = json!({"volumes": [{"name": "v", "configMap": {"name": "absent"}}]});
    let unmounted = create("unmounted", json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]}), volumes);
    let slow = create(
        "slow",
        json!({"lifecycle": {"preStop": exec("sleep 600")}}),
        json!({"terminationGracePeriodSeconds": 1}),
    );
    let broken = create(
        "broken",
        json!({"lifecycle": {"postStart": exec("echo no; exit 1")}}),
        json!({"restartPolicy": "Never"}),
    );
    let late = create("late", json!({}), patient);

    cluster.wait_event("hooked", "Started");
    assert!(cluster.wait_event("unmounted", "FailedMount").contains("absent"));
    cluster.wait(&slow, "is ready", is_ready);
    cluster.wait(&late, "is ready", is_ready);
    assert_eq!(cluster.get(&hooked)["status"]["phase"], "Pending");
    cluster.patch(&late, json!({"spec": {"activeDeadlineSeconds": 1}}));
    for path in [hooked, unmounted, slow] {
        cluster.delete(&path);
        cluster.wait_gone(&path);
    }
    assert!(cluster.wait_event("slow", "FailedPreStopHook").contains("terminationGracePeriodSeconds"));
    assert!(cluster.wait_event("broken", "FailedPostStartHook").ends_with("exited with 1: no"));
    cluster.wait(&broken, "has ended", |pod| main_container(pod)["state"]["terminated"].is_object());
    assert_eq!(cluster.wait_phase(&late, "Failed")["status"]["reason"], "DeadlineExceeded");
}

#[test]
fn an_ephemeral_container_runs_once_beside_its_target() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let (path, _) = cluster.run_pod("web", script(&format!(": marker; {STAY}"), json!({}), json!({})));
    let debuggers = [
        shell(
            "look",
            "grep -q marker /proc/1/cmdline && test $$$$ != 1 && exit 5",
            json!({"targetContainerName": "main"}),
        ),
        shell("odd", "true", json!({"securityContext": {"seLinuxOptions": {"level": "s0"}}})),
    ];
    cluster.patch(&format!("{path}/ephemeralcontainers"), json!({"spec": {"ephemeralContainers": debuggers}}));
    let state = |pod: &Value, index: usize| pod["status"]["ephemeralContainerStatuses"][index]["state"].clone();
    let pod = cluster.wait(&path, "has tried both", |pod| {
        state(pod, 0)["terminated"].is_object() && state(pod, 1)["waiting"]["message"].is_string()
    });
    assert_eq!(state(&pod, 0)["terminated"]["exitCode"], 5);
    assert!(
        state(&pod, 1)["waiting"]["message"].text().contains("spec.ephemeralContainers[1].securityContext.seLinux")
    );
    assert!(is_ready(&pod));
}

#[test]
fn the_events_of_a_start_are_listed_as_they_happened() {
    let Some(cluster) = Cluster::with_shell() else { return };
    cluster.create(PODS, pod("quick", script(STAY, json!({}), json!({}))));
    let events = "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=quick";
    let list = cluster.wait(events, "has four", |list| list["items"].items().len() == 4);
    let reasons: Vec<_> = list["items"].items().iter().map(|event| event["reason"].text()).collect();
    assert_eq!(reasons, ["Scheduled", "Pulled", "Created", "Started"]);
}
