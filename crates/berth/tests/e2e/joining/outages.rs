//! Nodes that are cut off, restart or die.

use std::process::{Child, Command, Stdio};

use super::*;

#[test]
fn a_node_keeps_its_pods_while_cut_off_and_catches_up() {
    let Some(hosts) = Hosts::new() else { return };
    let mut server = hosts.add("server").up(&["--no-node", "--node-grace", "1h"]);
    let mut agent = hosts.add("worker").join(&server, &[]);
    let (kept_path, kept) = server.run_pod("kept", plain_spec());
    let (deleted_path, deleted) = server.run_pod("deleted", plain_spec());
    let Some(()) = agent.load_shell() else { return };
    let (_, brittle) = server.run_pod("brittle", script("echo alive | nc -l -p 8080", json!({}), json!({})));
    let end_brittle = |host: &Host| {
        until("the brittle pod answers, and so ends", || {
            let mut said = String::new();
            connect(host, &brittle).is_some_and(|mut stream| stream.read_to_string(&mut said).is_ok())
                && said == "alive\n"
        })
    };

    hosts.partition(&agent.host);
    server.delete(&deleted_path);
    let added = server.create(PODS, pod("added", plain_spec()));
    agent.start(&["join"]);
    until("both pods answer", || answers(&agent.host, &kept) && answers(&agent.host, &deleted));
    end_brittle(&agent.host);
    end_brittle(&agent.host);
    hosts.heal(&agent.host);
    server.wait_gone(&deleted_path);
    server.wait(&added, "is ready", is_ready);

    // The new server has no history, so the agent must list again.
    hosts.partition(&agent.host);
    server.delete(&added);
    server.restart();
    hosts.heal(&agent.host);
    server.wait_gone(&added);
    assert_eq!(main_container(&server.get(&kept_path)), main_container(&kept));

    agent.output(&["down"]);
    assert!(!answers(&agent.host, &kept));
}

#[test]
fn a_dead_node_has_its_pods_replaced_and_cleans_up_when_it_returns() {
    let Some(hosts) = Hosts::new() else { return };
    let server = hosts.add("server").up(&["--no-node", "--node-grace", "6s"]);
    let mut first = hosts.add("first").join(&server, &[]);
    let Some(()) = first.load_shell() else { return };
    let toleration = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 2});
    let spec = script(
        "exec httpd -f -p 8080",
        json!({}),
        json!({"tolerations": [toleration], "terminationGracePeriodSeconds": 1}),
    );
    server.create(DEPLOYMENTS, workload("web", 1, spec));
    let ready_on = |node: &str| {
        let find = || server.pods_of("web").into_iter().find(|pod| is_ready(pod) && pod["spec"]["nodeName"] == node);
        until_some(&format!("a pod is ready on {node}"), find)
    };
    let stranded = ready_on("first");
    let second = hosts.add("second").join(&server, &[]);
    second.load_shell();

    first.kill();
    ready_on("second");
    let path = format!("{PODS}/{}", name_of(&stranded));
    assert!(is_deleting(&server.get(&path)) && answers(&first.host, &stranded));

    first.start(&["join"]);
    server.wait_gone(&path);
    server.wait(&format!("{NODES}/first"), "takes pods", |node| is_ready(node) && node["spec"]["taints"].is_null());
    assert!(!answers(&first.host, &stranded));
}

#[test]
fn a_node_moves_to_a_server_that_it_has_learnt_of() {
    let Some(hosts) = require("etcd").and_then(|()| Hosts::new()) else { return };
    let (folder, url) = (tempfile::tempdir().unwrap(), format!("http://{}:2379", hosts::HUB));
    let mut etcd = Command::new("etcd");
    etcd.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]).current_dir(&folder);
    let _etcd = Running(etcd.stderr(Stdio::null()).spawn().unwrap());
    until("etcd listens", || TcpStream::connect((hosts::HUB, 2379)).is_ok());
    let [first, second] = ["first", "second"].map(|name| hosts.add(name).up(&["--no-node", "--etcd", &url]));
    let agent = hosts.add("worker").join(&first, &[]);
    let membership = || std::fs::read_to_string(agent.data_dir().join("membership.json")).unwrap();
    until("the node knows the second server", || membership().contains(&second.host.address.to_string()));

    hosts.partition(&first.host);
    let (path, _) = second.run_pod("web", plain_spec());
    assert_eq!(second.call("GET", &format!("{path}/log"), &Value::Null).0, 200);
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}
