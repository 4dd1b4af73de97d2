//! Roll-outs, on simulated nodes.

use std::process::Command;

use super::*;
use crate::servers::etcd::Etcd;

fn simulated(count: &str, more: &[&str]) -> Cluster {
    let cluster = Cluster::start(&[&["--simulated-nodes", count, "--node-grace", "1h"], more].concat());
    await_updated(&cluster, "worker", &[]);
    cluster
}

fn label(cluster: &Cluster, node: &str, labels: Value) {
    cluster.patch(&format!("{NODES}/{node}"), json!({"metadata": {"labels": labels}}));
}

#[test]
fn a_blocked_drain_names_its_budget_and_resumes_by_itself() {
    let Some(()) = require("kubectl") else { return };
    let cluster = simulated("3", &[]);
    let web = cluster.create(DEPLOYMENTS, workload("web", 3, plain_spec()));
    cluster.wait(&web, "is ready", |it| it["status"]["readyReplicas"] == 3);
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 3});
    let budget = cluster.create(BUDGETS, json!({"metadata": {"name": "guard"}, "spec": spec}));
    let worker = format!("{POOLS}/worker");
    cluster.patch(&worker, json!({"spec": {"paused": true, "maxUnavailable": "70%"}}));
    cluster.patch(&format!("{NODES}/sim-3"), json!({"spec": {"unschedulable": true}}));
    cluster.create(CONFIGS, config("50-motd", "worker", &[("/etc/motd", "hello")]));
    await_words(&cluster, "worker", "Updated", "node sim-1 waits because the pool is paused");
    assert!(!cluster.list(NODES).iter().any(was_ever_taken));

    cluster.patch(&worker, json!({"spec": {"paused": false}}));
    await_words(&cluster, "worker", "Updating", "waits for disruption budget guard, which needs 3");
    await_words(&cluster, "worker", "Updating", "node sim-2 waits because maxUnavailable is 2");
    cluster.patch(&budget, json!({"spec": {"minAvailable": 1}}));
    cluster.kubectl("wait mcp/worker --for=condition=Updated --timeout=60s", "");
    let rendered = await_updated(&cluster, "worker", &["50-motd"]);
    let table = cluster.kubectl("get mcp worker --no-headers", "");
    let cells: Vec<_> = table.split_whitespace().take(9).collect();
    assert_eq!(cells, ["worker", &rendered, "True", "False", "False", "3", "2", "3", "0"]);
    for node in cluster.list(NODES) {
        assert_eq!([CURRENT, DESIRED, STATE].map(|name| note(&node, name)), [&rendered, &rendered, "Done"]);
        assert_eq!(is_cordoned(&node), name_of(&node) == "sim-3");
    }
}

#[test]
fn bad_input_touches_no_node_and_a_failing_config_only_one() {
    let cluster = simulated("3", &[]);
    let mut bad = config("60-bad", "worker", &[("/etc/../../x", "")]);
    bad["spec"].set("fips", true);
    let bad = cluster.create(CONFIGS, bad);
    let failing = cluster.create(CONFIGS, config("50-fails", "worker", &[("/etc/berth/simulated/fail", "")]));
    await_words(&cluster, "worker", "RenderDegraded", "MachineConfig 60-bad: file \"/etc/../../x\"");
    await_words(&cluster, "worker", "Degraded", "MachineConfig 60-bad: spec.fips is not supported");
    assert!(!cluster.list(NODES).iter().any(was_ever_taken));

    cluster.delete(&bad);
    await_words(&cluster, "worker", "NodeDegraded", "failed and was rolled back");
    cluster.wait(&format!("{NODES}/sim-1"), "takes pods", |node| !is_cordoned(node));
    await_words(&cluster, "worker", "Updated", "node sim-2 waits because the roll-out is stopped");
    cluster.delete(&failing);
    await_updated(&cluster, "worker", &[]);
    cluster.wait(&format!("{NODES}/sim-1"), "is well", |node| note(node, STATE) == "Done");
    assert_eq!(cluster.list(NODES).iter().filter(|node| was_ever_taken(node)).count(), 1);
}

#[test]
fn settings_of_the_operating_system_are_warned_about_and_hold_up_nothing() {
    let cluster = simulated("1", &[]);
    let mut tuned = config("50-tuned", "worker", &[("/etc/motd", "hello")]);
    tuned["spec"].set("kernelArguments", json!(["nosmt"]));
    tuned["spec"]["config"].set("passwd", json!({"users": [{"name": "core"}]}));
    cluster.create(CONFIGS, tuned);
    let rendered = await_updated(&cluster, "worker", &["50-tuned"]);
    let spec = &cluster.get(&format!("{CONFIGS}/{rendered}"))["spec"];
    assert!(spec["kernelArguments"].is_null() && spec["config"]["storage"]["files"][0]["path"] == "/etc/motd");
    let names_them = |event: &Value| event["message"].text().contains("on spec.config.passwd, spec.kernelArguments.");
    until("an Event names the fields", || cluster.list("/api/v1/events").iter().any(names_them));
}

#[test]
fn a_custom_pool_inherits_and_overrides_and_two_cannot_share_a_node() {
    let cluster = simulated("3", &[]);
    label(&cluster, "sim-2", json!({"infra": ""}));
    label(&cluster, "sim-3", json!({"infra": "", "edge": ""}));
    for name in ["infra", "edge"] {
        let roles =
            json!({"key": "machineconfiguration.openshift.io/role", "operator": "In", "values": ["worker", name]});
        let spec = json!({"machineConfigSelector": {"matchExpressions": [roles]}, "nodeSelector": {"matchLabels": {name: ""}}});
        cluster.create(POOLS, json!({"metadata": {"name": name}, "spec": spec}));
    }
    cluster.create(CONFIGS, config("10-infra", "infra", &[("/a", "own")]));
    cluster.create(CONFIGS, config("90-all", "worker", &[("/a", "inherited")]));
    await_words(&cluster, "edge", "Degraded", "node sim-3 is left alone, since the pools edge and infra select it");
    let worker = await_updated(&cluster, "worker", &["90-all"]);
    assert!(!was_ever_taken(&node(&cluster, "sim-3")));

    label(&cluster, "sim-3", json!({"edge": null}));
    let infra = await_updated(&cluster, "infra", &["90-all", "10-infra"]);
    let currents: Vec<_> = cluster.list(NODES).iter().map(|node| note(node, CURRENT).to_owned()).collect();
    assert_eq!(currents, [worker.as_str(), &infra, &infra]);
    let rendered = format!("{CONFIGS}/{infra}");
    cluster.patch(&rendered, json!({"spec": {"config": {"storage": null}}}));
    let is_own = |it: &Value| it["spec"]["config"]["storage"]["files"][0]["contents"]["source"] == "data:,own";
    cluster.wait(&rendered, "is restored", is_own);
}

#[test]
fn a_server_waits_while_etcd_cannot_spare_a_member() {
    let Some(()) = require("etcd").and_then(|()| isolate()) else { return };
    let peer = |number: u16| format!("http://127.0.0.1:{}", 2400 + number);
    let all = [1, 2, 3].map(|number| format!("m{number}={}", peer(number))).join(",");
    let mut members = [1, 2, 3].map(|number| {
        let mut command = Command::new("etcd");
        command.args(["--name", &format!("m{number}"), "--initial-cluster", &all]);
        command.args(["--listen-peer-urls", &peer(number), "--initial-advertise-peer-urls", &peer(number)]);
        Etcd::start(command, &format!("http://127.0.0.1:{}", 2500 + number))
    });
    members[2].kill();
    members[0].control(&["endpoint", "health"]);
    let cluster = simulated("1", &["--etcd", &members.each_ref().map(|member| member.url.as_str()).join(",")]);
    label(&cluster, "sim-1", json!({"node-role.kubernetes.io/master": ""}));
    cluster.create(CONFIGS, config("50-motd", "master", &[("/etc/motd", "hello")]));
    await_words(&cluster, "master", "Updating", "node sim-1 waits because only 2 of etcd's 3 members answer");
    assert!(!was_ever_taken(&node(&cluster, "sim-1")));
    // It must not call an election when it is back.
    members[2].restart(&["--election-timeout", "20000"]);
    await_updated(&cluster, "master", &["50-motd"]);
}

#[test]
fn a_node_reads_only_the_config_that_it_is_given_and_cannot_stop_others() {
    let cluster = simulated("1", &[]);
    let mine = cluster.add_node("mine");
    let call = |method: &str, path: &str, body: &str| {
        let user = [("Impersonate-User", "system:node:mine"), ("Impersonate-Group", "system:nodes")];
        let headers = [user[0], user[1], ("Content-Type", "application/merge-patch+json")];
        cluster.raw(method, path, &headers, body.as_bytes()).0
    };
    let annotate = |notes: Value| call("PATCH", &mine, &json!({"metadata": {"annotations": notes}}).to_string());
    let source = cluster.create(CONFIGS, config("50-motd", "worker", &[("/etc/motd", "hello")]));
    let pool = await_words(&cluster, "worker", "Updated", "1 of 2 nodes have");
    assert_eq!(pool["status"]["waiting"][0]["reason"], "NotAccepting");
    let rendered = format!("{CONFIGS}/{}", pool["spec"]["configuration"]["name"].text());
    assert_eq!(call("GET", &rendered, ""), 403);
    for name in [DESIRED, "pool.berth.dev/proposedConfig", "pool.berth.dev/turn", "pool.berth.dev/failedConfig"] {
        assert_eq!(annotate(json!({name: "50-motd"})), 403, "{name}");
    }

    assert_eq!(annotate(json!({STATE: "Degraded", CURRENT: "50-motd"})), 200);
    let pool = await_words(&cluster, "worker", "Updated", "node mine is checking the config");
    assert_eq!(find_condition(&pool["status"], "Degraded")["status"], "False");
    until("it may read the proposal", || call("GET", &rendered, "") == 200);
    assert_eq!([source.as_str(), CONFIGS].map(|path| call("GET", path, "")), [403, 403]);
    assert!(!was_ever_taken(&node(&cluster, "mine")));
}
