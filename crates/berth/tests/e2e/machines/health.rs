use super::*;

const CHECKS: &str = "/apis/machine.openshift.io/v1beta1/namespaces/default/machinehealthchecks";

fn check(cluster: &Cluster, condition: &str, status: &str) -> String {
    let rule = json!({"type": condition, "status": status, "timeout": "0s"});
    cluster.create(
        CHECKS,
        object("MachineHealthCheck", "all", json!({"maxUnhealthy": "40%", "unhealthyConditions": [rule]})),
    )
}

#[test]
fn none_is_replaced_while_too_many_are_unhealthy_or_the_check_is_paused() {
    let cluster = Cluster::control_plane();
    cluster.create(SETS, set("a", 3, from("simulated", "east")));
    let machines = running(&cluster, "a", 3);
    let report = |machine: &Value, status: &str| {
        let patch = json!({"status": {"conditions": [{"type": "KernelDeadlock", "status": status}]}}).to_string();
        let content_type = [("Content-Type", "application/strategic-merge-patch+json")];
        assert_eq!(
            cluster.raw("PATCH", &format!("{}/status", node_of(machine)), &content_type, patch.as_bytes()).0,
            200
        );
    };
    machines[..2].iter().for_each(|machine| report(machine, "True"));
    let path = check(&cluster, "KernelDeadlock", "True");
    says(&cluster, &path, "RemediationAllowed", "2 of 3 machines are not healthy, and maxUnhealthy allows 1");
    says(&cluster, &path, "MachinesHealthy", &format!("machine {} in zone east", name_of(&machines[1])));

    let pause =
        |value: Value| cluster.patch(&path, json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": value}}}));
    pause("".into());
    report(&machines[1], "False");
    cluster.wait(&path, "sees two healthy", |check| check["status"]["currentHealthy"] == 2);
    assert!(machines.iter().all(|machine| is_serving(&cluster.get(&path_of(machine)))));

    cluster.patch(&path, json!({"spec": {"remediationTemplate": {"kind": "PowerCycleTemplate", "name": "ipmi"}}}));
    pause(Value::Null);
    says(&cluster, &path, "RemediationAllowed", "remove spec.remediationTemplate");
    assert!(is_serving(&cluster.get(&path_of(&machines[0]))));

    cluster.patch(&path, json!({"spec": {"remediationTemplate": null}}));
    cluster.wait_gone(&path_of(&machines[0]));
    running(&cluster, "a", 3);
    assert!(machines[1..].iter().all(|machine| cluster.exists(&path_of(machine))));
}

#[test]
fn a_silent_machine_is_deleted_without_waiting_for_its_pods() {
    let cluster = Cluster::start(&["--no-node", "--node-grace", "3s"]);
    cluster.create(SETS, set("a", 1, from("simulated", "east")));
    let dead = running(&cluster, "a", 1).remove(0);
    let (pod, _) = cluster.run_pod("slow", spec(json!({}), json!({"terminationGracePeriodSeconds": 3600})));
    cluster.patch(&node_of(&dead), json!({"metadata": {"annotations": {"simulated.berth.dev/silent": "true"}}}));
    says(&cluster, &format!("{SETS}/a"), "Ready", "has gone silent");
    cluster.patch(&check(&cluster, "Ready", "Unknown"), json!({"spec": {"maxUnhealthy": 1}}));
    cluster.wait_gone(&path_of(&dead));
    assert!(!cluster.exists(&pod) && !cluster.exists(&node_of(&dead)));
    running(&cluster, "a", 1);
}
