//! The network between nodes.

use super::policies::app;
use super::*;
use crate::joining::hosts::{Berth, HUB, Hosts};

fn start_on(server: &Berth, node: &Berth, app: &str, name: &str) -> Place {
    let path = server.create(PODS, pod_of(app, name, idle(json!({"nodeName": node.host.name}))));
    let pod = server.wait(&path, "is ready", is_ready);
    let data_dir = node.data_dir();
    let place = node.host.enter(|| Place::of_pod(&data_dir, &pod));
    place.serve(8080);
    place
}

#[test]
fn pods_services_and_policies_span_nodes() {
    let Some(hosts) = require("nft").and_then(|()| Hosts::new()) else { return };
    let [a, b] = ["a", "b"].map(|name| hosts.add(name));
    let server = a.up(&[]);
    let mut agent = b.join(&server, &[]);
    let Some(()) = server.load_shell().and_then(|()| agent.load_shell()) else { return };
    let (client, stranger) =
        (start_on(&server, &server, "client", "client"), start_on(&server, &server, "other", "stranger"));
    let web = start_on(&server, &agent, "web", "web");
    let (outsider, [a_address, b_address]) =
        (Place::here("hub", &HUB.to_string()), [&a, &b].map(|it| it.address.to_string()));

    assert_eq!(client.reach(&web.address, 8080).client, client.address);
    assert_eq!(web.reach_udp(&client.address, 8080).client, web.address);
    assert_eq!(a.enter(|| Place::here("a", &a_address)).ask(&web.address, 8080).server, "web");
    assert!(web.enter(|| run("ip link show eth0")).contains("mtu 1450"));

    let ports = json!([{"port": 80, "targetPort": 8080, "nodePort": 30080}]);
    let (path, address) =
        expose(&server, "web", json!({"type": "NodePort", "selector": {"app": "web"}, "ports": ports}));
    assert_eq!(client.reach(&address, 80).client, client.address);
    assert_eq!([&a_address, &b_address].map(|node| outsider.reach(node, 30080).server), ["web", "web"]);
    assert_eq!(client.ask(&b_address, 30080).server, "web");
    assert_eq!(dns::lookup(&web, &b.enter(dns::name_server), "web.default.svc.cluster.local", "A"), [&*address]);
    until("the API is in reach", || web.enter(|| std::net::TcpStream::connect("10.96.0.1:443").is_ok()));

    server.patch(&path, json!({"spec": {"externalTrafficPolicy": "Local"}}));
    until("only the pod's node answers", || outsider.is_dropped(&a_address, 30080));
    until("the source is kept", || outsider.ask(&b_address, 30080).client == outsider.address);
    assert_eq!(client.ask(&address, 80).server, "web");
    server.patch(&path, json!({"spec": {"internalTrafficPolicy": "Local"}}));
    until("only its neighbours are answered", || client.is_dropped(&address, 80));
    assert_eq!(web.ask(&address, 80).server, "web");

    let rule = |peers: &str, name| json!([{peers: [{"podSelector": app(name)}], "ports": [{"port": "http"}]}]);
    let spec = json!({"podSelector": app("web"), "ingress": rule("from", "client"), "egress": rule("to", "other")});
    let policy = server.create(POLICIES, json!({"metadata": {"name": "web"}, "spec": spec}));
    until("the stranger is shut out", || stranger.is_dropped(&web.address, 8080));
    client.reach(&web.address, 8080);
    web.reach(&stranger.address, 8080);
    assert!(web.is_dropped(&client.address, 8080));

    agent.restart();
    assert_eq!(client.ask(&web.address, 8080).server, "web");
    assert!(stranger.is_dropped(&web.address, 8080));
    server.delete(&policy);
    stranger.reach(&web.address, 8080);
    let peers = "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices";
    server.wait(peers, "are gone", |list| list["items"].items().is_empty());

    let (node, label) = (format!("{NODES}/b"), "berth.dev/pod-range");
    server.patch(&node, json!({"metadata": {"labels": {label: null}}}));
    server.wait(&node, "has its label again", |node| node["metadata"]["labels"][label].is_string());
    client.reach(&web.address, 8080);

    drop(agent);
    assert!(!b.enter(|| run("ip link") + &run("nft list ruleset")).contains("berth"));
    server.delete(&node);
    until("the tunnel is gone", || a.enter(|| run("ip link show type vxlan")).is_empty());
}

#[test]
fn each_live_server_is_an_endpoint_of_the_api() {
    let Some(hosts) = require("etcd").and_then(|()| Hosts::new()) else { return };
    let (folder, url) = (tempfile::tempdir().unwrap(), format!("http://{HUB}:2379"));
    let mut etcd = std::process::Command::new("etcd");
    etcd.args(["--listen-client-urls", &url, "--advertise-client-urls", &url, "--data-dir"])
        .arg(folder.path().join("etcd"));
    let _etcd = Process(etcd.stderr(std::process::Stdio::null()).spawn().unwrap());
    until("etcd listens", || std::net::TcpStream::connect((HUB, 2379)).is_ok());
    let [first, mut second] = ["a", "b"].map(|name| hosts.add(name).up(&["--no-node", "--etcd", &url]));
    let lists = |servers: &[&Berth]| {
        let wanted: Vec<_> = servers.iter().map(|server| server.host.address.to_string()).collect();
        first.wait(&format!("{SLICES}/kubernetes"), "lists the live servers", |slice| {
            let mut listed: Vec<_> = slice["endpoints"].items().iter().map(|it| it["addresses"][0].text()).collect();
            listed.sort();
            listed == wanted
        });
    };
    lists(&[&first, &second]);
    second.kill();
    lists(&[&first]);
}

struct Process(std::process::Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}
