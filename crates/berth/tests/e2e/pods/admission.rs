//! What the node has room for, when a pod comes and when it is resized.

use super::*;

fn own_node(cluster: &Cluster) -> Value {
    cluster.list(NODES).remove(0)
}

fn cpu(amount: &str) -> Value {
    json!({"resources": {"requests": {"cpu": amount}}})
}

#[test]
fn a_pod_that_names_its_node_must_still_fit() {
    let Some(mut cluster) = Cluster::with_shell() else { return };
    let (node, port) = (own_node(&cluster), json!({"ports": [{"containerPort": 80, "hostPort": 7000}]}));
    let mut first = cpu(node["status"]["allocatable"]["cpu"].text());
    first.set("ports", port["ports"].clone());
    let (first, _) = cluster.run_pod("first", script(STAY, first, json!({})));
    cluster.restart();

    let bound = |container, mut spec: Value| {
        spec.set("nodeName", name_of(&node));
        script(STAY, container, spec)
    };
    let sysctl = json!({"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "9"}]}});
    let cases = [
        ("OutOfcpu", bound(cpu("1m"), json!({})), "requested: 1,"),
        ("NodePorts", bound(port, json!({})), "port 7000"),
        ("NodeAffinity", bound(json!({}), json!({"nodeSelector": {"no": "such"}})), "spec.nodeSelector"),
        ("SysctlForbidden", bound(json!({}), sysctl), "--allowed-unsafe-sysctls"),
        ("PodOSNotSupported", bound(json!({}), json!({"os": {"name": "windows"}})), "spec.os.name"),
    ];
    let paths =
        cases.each_ref().map(|(reason, spec, _)| cluster.create(PODS, pod(&reason.to_lowercase(), spec.clone())));
    for (path, (reason, _, words)) in paths.iter().zip(cases) {
        let status = cluster.wait_phase(path, "Failed")["status"].take();
        assert!(status["reason"] == reason && status["message"].text().contains(words), "{status}");
    }
    cluster.delete(&first);
    cluster.wait_gone(&first);
    cluster.run_pod("second", bound(cpu("1m"), json!({})));
}

#[test]
fn a_pod_waits_for_a_port_that_another_program_holds() {
    let Some(mut cluster) = Cluster::with_shell() else { return };
    let listener = std::net::TcpListener::bind("127.0.0.1:7100").unwrap();
    let ports = json!({"ports": [{"containerPort": 7100, "hostPort": 7100}]});
    let serve = script(&format!("httpd -p 7100; {STAY}"), ports, json!({"hostNetwork": true}));
    let path = cluster.create(PODS, pod("web", serve));
    let message = cluster.wait_event("web", "FailedCreatePodSandBox");
    assert!(message.contains("7100/TCP is in use") && message.contains("spec.containers[0].ports[0]"), "{message}");
    drop(listener);
    cluster.wait(&path, "is ready", is_ready);

    // Its own hold on the port must not keep it from starting more containers.
    until("it listens", || std::net::TcpStream::connect("127.0.0.1:7100").is_ok());
    cluster.restart();
    let debuggers = json!({"spec": {"ephemeralContainers": [shell("look", "true", json!({}))]}});
    cluster.patch(&format!("{path}/ephemeralcontainers"), debuggers);
    cluster.wait(&path, "has run it", |pod| {
        pod["status"]["ephemeralContainerStatuses"][0]["state"]["terminated"].is_object()
    });
}

#[test]
fn a_running_pod_is_resized_once_there_is_room() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let amounts =
        |cpu: &str, memory: &str| json!({"requests": {"cpu": cpu, "memory": "16Mi"}, "limits": {"memory": memory}});
    let mut is_raised =
        exec("cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes | grep 67108864");
    is_raised.set("periodSeconds", 1);
    is_raised.set("timeoutSeconds", 30);
    let container = json!({
        "resources": amounts("100m", "32Mi"),
        "resizePolicy": [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}],
        "readinessProbe": is_raised,
    });
    let path = cluster.create(PODS, pod("web", script(STAY, container, json!({}))));
    let resize = |resources: &Value| {
        let patch = json!({"spec": {"containers": [{"name": "main", "resources": resources}]}}).to_string();
        let content_type = [("Content-Type", "application/strategic-merge-patch+json")];
        let (code, reply) = cluster.raw("PATCH", &format!("{path}/resize"), &content_type, patch.as_bytes());
        assert_eq!(code, 200, "{reply}");
    };
    assert!(!is_ready(&cluster.wait_phase(&path, "Running")));
    let raised = amounts("100m", "64Mi");
    resize(&raised);
    let pod =
        cluster.wait(&path, "sees its new limit", |pod| is_ready(pod) && main_container(pod)["resources"] == raised);
    assert_eq!(main_container(&pod)["restartCount"], 0);

    let (neighbour, _) = cluster.run_pod("neighbour", script(STAY, cpu("100m"), json!({})));
    let whole = amounts(own_node(&cluster)["status"]["allocatable"]["cpu"].text(), "64Mi");
    for (resources, reason) in [(&amounts("9000", "64Mi"), "Infeasible"), (&whole, "Deferred")] {
        resize(resources);
        let pod = cluster.wait(&path, reason, |pod| condition(pod, "PodResizePending")["reason"] == reason);
        assert_eq!(main_container(&pod)["resources"], raised);
        assert_eq!(main_container(&pod)["allocatedResources"], raised["requests"]);
    }
    cluster.delete(&neighbour);
    let pod = cluster.wait(&path, "is resized", |pod| main_container(pod)["restartCount"] == 1);
    assert_eq!(main_container(&pod)["resources"], whole);
    assert!(condition(&pod, "PodResizePending").is_null() && condition(&pod, "PodResizeInProgress").is_null());
}
