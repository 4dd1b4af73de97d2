use berth_api::ZONE_LABEL;

use super::*;

#[test]
fn oc_lists_and_scales_sets_in_any_namespace() {
    let Some(()) = require("oc") else { return };
    let cluster = Cluster::control_plane();
    let oc = |line: &str, input: &str| {
        let output = cluster.run("oc", &Vec::from_iter(line.split(' ').chain(["-n", "fleet"])), input);
        assert!(output.status.success(), "oc {line}: {}", String::from_utf8_lossy(&output.stderr));
        let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        Vec::from_iter(String::from_utf8_lossy(&output.stdout).lines().skip(1).map(words))
    };
    cluster.create(NAMESPACES, named("fleet"));
    let items = [set("a", 1, from("simulated", "east")), object("MachineHealthCheck", "all", json!({}))];
    oc("apply -f -", &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    oc("scale machineset a --replicas 2", "");
    cluster.wait(&format!("{GROUP}/fleet/machinesets/a"), "has both", |set| set["status"]["availableReplicas"] == 2);
    cluster
        .wait(&format!("{GROUP}/fleet/machinehealthchecks/all"), "has both", |it| it["status"]["currentHealthy"] == 2);

    assert!(oc("get machinesets", "")[0].starts_with("a 2 2 2 2 "));
    assert_eq!(oc("get mhc", ""), ["all 100% 2 2"]);
    let machines = oc("get machines -o wide", "");
    let is_whole =
        |row: &String| row.contains(" Running east ") && row.contains(" simulated://") && row.ends_with(" running");
    assert!(machines.len() == 2 && machines.iter().all(is_whole), "{machines:?}");
}

#[test]
fn a_node_has_its_machines_taints_before_any_pod_can_land() {
    let cluster = Cluster::control_plane();
    cluster.create(DEPLOYMENTS, workload("web", 3, plain_spec()));
    let mut machine = from("simulated", "east");
    machine["metadata"] = json!({"labels": {"node-role.kubernetes.io/infra": ""}, "annotations": {"rack": "7"}});
    machine["taints"] = json!([{"key": "infra", "value": "only", "effect": "NoSchedule"}]);
    cluster.create(SETS, set("infra", 4, machine.clone()));
    for made in running(&cluster, "infra", 4) {
        let node = cluster.wait(&node_of(&made), "has one taint", |node| node["spec"]["taints"] == machine["taints"]);
        let (labels, annotations) = (&node["metadata"]["labels"], &node["metadata"]["annotations"]);
        assert_eq!(
            [&labels["node-role.kubernetes.io/infra"], &labels[ZONE_LABEL], &annotations["rack"]],
            ["", "east", "7"]
        );
        assert_eq!(annotations["machine.openshift.io/machine"], format!("default/{}", name_of(&made)));
        assert_eq!(node["spec"]["providerID"], made["spec"]["providerID"]);
        assert_eq!(made["status"]["nodeRef"]["uid"], node["metadata"]["uid"]);
    }
    cluster.create(SETS, set("worker", 1, from("simulated", "east")));
    assert_eq!(cluster.homes("web", 3), [node_name(&running(&cluster, "worker", 1)[0]); 3]);
}

#[test]
fn a_short_set_names_the_machine_its_zone_and_the_cause_until_that_is_corrected() {
    let cluster = Cluster::control_plane();
    let path = cluster.create(SETS, set("a", 1, from("simulatd", "east")));
    says(&cluster, &path, "Ready", "which is unknown");
    let name = name_of(&cluster.list(MACHINES)[0]).to_owned();
    says(
        &cluster,
        &path,
        "Ready",
        &format!("machine {name} in zone east: spec.providerSpec.value.provider is \"simulatd\""),
    );
    assert!(cluster.wait_event("a", "MachinesNotReady").contains("simulatd"));
    let unheard_of = json!({"providerSpec": {"value": {"provider": "local", "size": "big"}}});
    cluster.patch(&path, json!({"spec": {"template": {"spec": unheard_of}}}));
    says(&cluster, &path, "Ready", "provider local cannot create its host");
    cluster.patch(&path, json!({"spec": {"template": {"spec": from("simulated", "east")}}}));
    running(&cluster, "a", 1);

    let bare = cluster.create(MACHINES, object("Machine", "bare", json!({})));
    let status = &says(&cluster, &bare, "Ready", "spec.providerSpec.value.provider is missing")["status"];
    assert_eq!([&status["phase"], &status["errorReason"]], ["Failed", "InvalidConfiguration"]);
    cluster.delete(&bare);
    cluster.wait_gone(&bare);

    let mut mismatched = set("b", 1, from("simulated", "east"));
    mismatched["spec"]["selector"]["matchLabels"]["set"] = "other".into();
    let refused = says(&cluster, &cluster.create(SETS, mismatched), "Ready", "spec.selector does not match");
    assert_eq!(refused["status"]["replicas"], 0);
}

#[test]
fn a_marked_machine_goes_first_and_then_the_policy_decides() {
    let cluster = Cluster::control_plane();
    let path = cluster.create(SETS, set("a", 1, from("simulated", "east")));
    let oldest = running(&cluster, "a", 1).remove(0);
    let born = berth_api::Time::of(&oldest["metadata"]["creationTimestamp"]).unwrap();
    until("the next second", || berth_api::Clock::real().now() >= born.end_of_second());
    cluster.patch(&path, json!({"spec": {"replicas": 3, "deletePolicy": "Oldest"}}));
    let young: Vec<_> = running(&cluster, "a", 3).into_iter().filter(|it| name_of(it) != name_of(&oldest)).collect();
    cluster.patch(
        &path_of(&young[0]),
        json!({"metadata": {"annotations": {"machine.openshift.io/delete-machine": "true"}}}),
    );
    cluster.patch(&path, json!({"spec": {"replicas": 2}}));
    assert!(running(&cluster, "a", 2).iter().all(|it| name_of(it) != name_of(&young[0])));
    cluster.patch(&path, json!({"spec": {"replicas": 1}}));
    assert_eq!(name_of(&running(&cluster, "a", 1)[0]), name_of(&young[1]));
    assert_eq!(cluster.list(NODES).len(), 1);
}

#[test]
fn namesakes_have_nodes_of_their_own_that_outlive_a_restart_and_end_with_their_namespace() {
    let mut cluster = Cluster::control_plane();
    let [one, two] = ["one", "two"].map(|namespace| {
        cluster.create(NAMESPACES, named(namespace));
        let machine = object("Machine", "same", from("simulated", "east"));
        cluster.wait(&cluster.create(&format!("{GROUP}/{namespace}/machines"), machine), "is ready", is_ready)
    });
    assert_ne!(node_name(&one), node_name(&two));
    let (pod, before) = cluster.run_pod("old", spec(json!({}), json!({"nodeName": node_name(&two)})));

    cluster.restart();
    cluster.run_pod("new", spec(json!({}), json!({"nodeName": node_name(&two)})));
    assert_eq!(main_container(&cluster.get(&pod)), main_container(&before));
    cluster.delete(&format!("{NAMESPACES}/one"));
    cluster.wait_gone(&format!("{NAMESPACES}/one"));
    assert_eq!(Vec::from_iter(cluster.list(NODES).iter().map(name_of)), [node_name(&two)]);
}
