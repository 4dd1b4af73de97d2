use super::*;

/// A Machine whose one pod a budget guards.
fn guarded(cluster: &Cluster) -> (String, Value, String) {
    let path = cluster.create(MACHINES, object("Machine", "m", from("simulated", "east")));
    let machine = cluster.wait(&path, "is ready", is_ready);
    cluster.run_pod("db", plain_spec());
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}});
    let budget = cluster.create(BUDGETS, json!({"metadata": {"name": "db"}, "spec": spec}));
    (path, machine, budget)
}

#[test]
fn a_deletion_names_each_thing_that_it_waits_for_and_resumes_by_itself() {
    let mut cluster = Cluster::control_plane();
    let (path, machine, budget) = guarded(&cluster);
    let hook = |name| json!([{"name": name, "owner": "ops"}]);
    cluster
        .patch(&path, json!({"spec": {"lifecycleHooks": {"preDrain": hook("Ask"), "preTerminate": hook("Backup")}}}));
    cluster.delete(&path);
    assert_eq!(says(&cluster, &path, "Ready", "the preDrain hook Ask of ops")["status"]["phase"], "Deleting");
    assert!(cluster.get(&node_of(&machine))["spec"]["unschedulable"].is_null());

    cluster.patch(&path, json!({"spec": {"lifecycleHooks": {"preDrain": null}}}));
    says(&cluster, &path, "Drained", "pod default/db waits for disruption budget db");
    cluster.patch(&node_of(&machine), json!({"spec": {"unschedulable": null}}));
    cluster.wait(&node_of(&machine), "is cordoned again", |node| node["spec"]["unschedulable"] == true);

    cluster.restart();
    cluster.delete(&budget);
    says(&cluster, &path, "Ready", "the preTerminate hook Backup of ops");
    assert!(cluster.list(PODS).is_empty() && cluster.exists(&node_of(&machine)));

    cluster.patch(&path, json!({"spec": {"lifecycleHooks": null}}));
    cluster.wait_gone(&path);
    assert!(cluster.list(NODES).is_empty());
}

#[test]
fn an_annotation_skips_a_drain_that_is_blocked() {
    let cluster = Cluster::control_plane();
    let (path, ..) = guarded(&cluster);
    cluster.delete(&path);
    says(&cluster, &path, "Drained", "disruption budget db");
    cluster.patch(&path, json!({"metadata": {"annotations": {"machine.openshift.io/exclude-node-draining": ""}}}));
    cluster.wait_gone(&path);
    assert!(cluster.list(PODS).is_empty() && cluster.list(NODES).is_empty());
}

#[test]
fn a_roll_out_leaves_a_node_to_its_machines_deletion_and_then_finishes() {
    const API: &str = "/apis/machineconfiguration.openshift.io/v1";
    let cluster = Cluster::control_plane();
    let (path, machine, budget) = guarded(&cluster);
    let pool = format!("{API}/machineconfigpools/worker");
    let file = json!({"path": "/etc/motd", "contents": {"source": "data:,hello"}});
    let config = json!({
        "metadata": {"name": "50-motd", "labels": {"machineconfiguration.openshift.io/role": "worker"}},
        "spec": {"config": {"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}}},
    });
    cluster.create(&format!("{API}/machineconfigs"), config);
    says(&cluster, &pool, "Updating", "disruption budget db");
    cluster.create(SETS, set("a", 1, from("simulated", "east")));
    let other = running(&cluster, "a", 1).remove(0);

    cluster.delete(&path);
    says(&cluster, &pool, "Updated", "is being deleted with its Machine");
    says(&cluster, &pool, "Updated", &format!("node {} waits because maxUnavailable is 1", node_name(&other)));
    let blocked = says(&cluster, &path, "Drained", "disruption budget db");
    assert!(!blocked["status"].to_string().contains("--surge"), "{blocked}");
    assert_eq!(cluster.get(&node_of(&machine))["spec"]["unschedulable"], true);

    cluster.delete(&budget);
    cluster.wait_gone(&path);
    let status = &says(&cluster, &pool, "Updated", "All nodes are updated")["status"];
    assert_eq!([&status["machineCount"], &status["readyMachineCount"]], [1, 1]);
    assert_eq!(status["configuration"]["source"][0]["name"], "50-motd");
}
