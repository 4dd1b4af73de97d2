//! Three servers, three etcd members and three agents, of which each in turn is killed and cut off.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use super::traffic::{Traffic, attempt};
use super::*;
use crate::joining::hosts::{Berth, Host, Hosts};

const SERVICES: &str = "/api/v1/namespaces/default/services";

struct Fleet {
    traffic: Traffic,
    agents: Vec<Berth>,
    servers: Vec<Berth>,
    members: Vec<(Host, Etcd)>,
    hosts: Hosts,
    service: SocketAddr,
    /// How many times the controllers have been tried.
    probes: usize,
}

fn start_members(hosts: &Hosts) -> Vec<(Host, Etcd)> {
    let machines = ["e1", "e2", "e3"].map(|name| hosts.add(name));
    let peer = |host: &Host| format!("http://{}:2380", host.address);
    let all = machines.each_ref().map(|host| format!("{}={}", host.name, peer(host))).join(",");
    let start = |host: Host| {
        let (mut command, peer) = (host.command("etcd"), peer(&host));
        command.args(["--name", &host.name, "--initial-cluster", &all]);
        command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
        let etcd = Etcd::start(command, &format!("http://{}:2379", host.address));
        (host, etcd)
    };
    machines.map(start).into()
}

impl Fleet {
    fn start() -> Option<Self> {
        let hosts = require("etcd").and_then(|()| require("nft")).and_then(|()| Hosts::new())?;
        let members = start_members(&hosts);
        members[0].1.control(&["endpoint", "health"]);
        let urls = members.iter().map(|(_, etcd)| etcd.url.as_str()).collect::<Vec<_>>().join(",");
        let servers: Vec<_> = ["s1", "s2", "s3"].map(|name| hosts.add(name).up(&["--no-node", "--etcd", &urls])).into();
        let agents =
            ["a1", "a2", "a3"].iter().zip(&servers).map(|(name, server)| hosts.add(name).join(server, &[])).collect();

        let web = servers[0].create(DEPLOYMENTS, workload("web", 3, plain_spec()));
        let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]});
        let service = servers[1].ok("POST", SERVICES, &json!({"metadata": {"name": "web"}, "spec": spec}));
        let service = SocketAddr::new(service["spec"]["clusterIP"].text().parse().unwrap(), 80);
        servers[2].wait(&web, "is ready", |web| web["status"]["readyReplicas"] == 3);
        let traffic = Traffic::start(servers.iter().map(|server| Api::clone(server)).collect());
        Some(Self { traffic, agents, servers, members, hosts, service, probes: 0 })
    }

    /// Call it just after the fault. `server` or `agent` is the one that is out, if any.
    fn must_work(&mut self, fault: &str, server: Option<usize>, agent: Option<usize>) {
        let (began, servers) = (Instant::now(), (0..3).filter(|index| Some(*index) != server));
        let api = &self.servers[servers.clone().next().unwrap()];
        self.probes += 1;
        let (name, namespace) = (format!("probe-{}", self.probes), format!("{NAMESPACES}/probe-{}", self.probes));
        let answers = |method, path: &str, body: &Value, codes: &[u16]| {
            until(&format!("{method} {path} works with {fault}"), || {
                attempt(api, method, path, body).is_some_and(|(code, _)| codes.contains(&code))
            });
        };
        answers("POST", NAMESPACES, &named(&name), &[201, 409]);
        answers("GET", &format!("{namespace}/serviceaccounts/default"), &Value::Null, &[200]);
        println!("With {fault}, the controllers acted after {:.1} s.", began.elapsed().as_secs_f64());

        for (_, agent) in self.agents.iter().enumerate().filter(|(index, _)| Some(*index) != agent) {
            let (node, pods) = (&agent.host.name, format!("{namespace}/pods"));
            let pod = pod(node, spec(json!({}), json!({"nodeName": node})));
            answers("POST", &pods, &pod, &[201, 409]);
            until(&format!("{node} runs a new pod with {fault}"), || {
                attempt(api, "GET", &format!("{pods}/{node}"), &Value::Null).is_some_and(|(_, pod)| is_ready(&pod))
            });
            until(&format!("the Service answers on {node} with {fault}"), || agent.host.enter(|| greets(self.service)));
        }
        answers("DELETE", &namespace, &Value::Null, &[200, 404, 409]);
        self.traffic.await_progress(servers);
    }

    fn await_recovery(&self) {
        self.traffic.await_progress(0..3);
    }

    fn leader(&self) -> usize {
        until_some("a server leads", || {
            let name = self.members[0].1.control(&["get", "--print-value-only", "/berth/meta/leader"]);
            self.servers.iter().position(|server| name.starts_with(&server.host.name))
        })
    }

    /// Takes the leader while it has not had its turn, since that is the harder case.
    fn next_server(&self, waiting: &mut Vec<usize>) -> Option<(usize, &'static str)> {
        let leader = self.leader();
        let index = waiting.iter().position(|server| *server == leader).or(waiting.len().checked_sub(1))?;
        let server = waiting.remove(index);
        Some((server, if server == leader { "the leading server" } else { "another server" }))
    }
}

fn greets(service: SocketAddr) -> bool {
    let ask = || {
        let mut stream = TcpStream::connect_timeout(&service, Duration::from_secs(1))?;
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).map(|_| reply)
    };
    ask().is_ok_and(|reply| reply.contains("Hello from web-"))
}

#[test]
fn nothing_acknowledged_is_lost_while_each_machine_in_turn_fails() {
    let Some(mut fleet) = Fleet::start() else { return };
    let pods = |fleet: &Fleet| -> Vec<_> {
        let identity = |pod: &Value| (pod["metadata"]["uid"].clone(), main_container(pod)["restartCount"].clone());
        fleet.servers[0].pods_of("web").iter().map(identity).collect()
    };
    let first_pods = pods(&fleet);

    let mut waiting = vec![0, 1, 2];
    while let Some((index, role)) = fleet.next_server(&mut waiting) {
        fleet.servers[index].kill();
        fleet.must_work(&format!("{role} killed"), Some(index), None);
        fleet.servers[index].restart();
        fleet.await_recovery();
    }
    let mut waiting = vec![0, 1, 2];
    while let Some((index, role)) = fleet.next_server(&mut waiting) {
        fleet.hosts.partition(&fleet.servers[index].host);
        fleet.must_work(&format!("{role} cut off"), Some(index), None);
        assert_eq!(fleet.servers[index].call("GET", PODS, &Value::Null).0, 503);
        fleet.hosts.heal(&fleet.servers[index].host);
        fleet.await_recovery();
    }
    for index in 0..3 {
        fleet.members[index].1.kill();
        fleet.must_work("an etcd member killed", None, None);
        fleet.members[index].1.restart(&[]);
        fleet.members[index].1.control(&["endpoint", "health"]);
    }
    for index in 0..3 {
        fleet.hosts.partition(&fleet.members[index].0);
        fleet.must_work("an etcd member cut off", None, None);
        fleet.hosts.heal(&fleet.members[index].0);
        fleet.members[index].1.control(&["endpoint", "health"]);
    }
    for index in 0..3 {
        fleet.agents[index].kill();
        fleet.must_work("an agent killed", None, Some(index));
        fleet.agents[index].restart();
        fleet.hosts.partition(&fleet.agents[index].host);
        fleet.must_work("an agent cut off", None, Some(index));
        fleet.hosts.heal(&fleet.agents[index].host);
    }

    (0..2).for_each(|index| fleet.members[index].1.kill());
    for server in &fleet.servers {
        until("it says that it has no quorum", || server.call("GET", PODS, &Value::Null).0 == 503);
        assert_says(&server.log(), "unreachable or has no quorum");
    }
    (0..2).for_each(|index| fleet.members[index].1.restart(&[]));
    fleet.must_work("the quorum lost and back", None, None);

    assert_eq!(pods(&fleet), first_pods);
    println!("{}", fleet.traffic.check());
}
