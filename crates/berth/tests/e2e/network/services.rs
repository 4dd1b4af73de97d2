//! Traffic to Services.

use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use super::place::ask_udp;
use super::*;

fn both_protocols(node_port: Option<u16>) -> Value {
    let port = |name, protocol| json!({"name": name, "protocol": protocol, "port": 80, "targetPort": 8080, "nodePort": node_port});
    json!([port("tcp", "TCP"), port("udp", "UDP")])
}

fn health(port: u16) -> Option<String> {
    let mut stream = std::net::TcpStream::connect((MACHINE, port)).ok()?;
    stream.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").ok()?;
    std::io::read_to_string(stream).ok()
}

#[test]
fn a_service_spreads_sticks_and_refuses() {
    let Some((machine, _outsider)) = Place::machine_and_outsider() else { return };
    let Some(mut cluster) = cluster_here() else { return };
    let client = start_idle(&cluster, "client", "client");
    let (path, web) = expose(&cluster, "web", json!({"selector": {"app": "web"}, "ports": both_protocols(None)}));
    for place in [&client, &machine] {
        until("it is refused", || place.failure(&web, 80) == Some(ErrorKind::ConnectionRefused));
    }

    let one = start_idle(&cluster, "web", "one");
    assert_eq!(client.reach(&web, 80).client, client.address);
    assert_eq!([one.ask(&web, 80).server, machine.ask(&web, 80).server], ["one", "one"]);
    assert_eq!(client.failure(&web, 81), Some(ErrorKind::ConnectionRefused));
    let flow = client.socket();
    let flow_reaches =
        |name| until("the flow is answered", || ask_udp(&flow, &web, 80).is_ok_and(|it| it.server == name));
    flow_reaches("one");
    let _two = start_idle(&cluster, "web", "two");
    until("both answer", || client.servers(&web, 80) == ["one", "two"]);

    cluster.patch(&path, json!({"spec": {"sessionAffinity": "ClientIP"}}));
    let chosen = until_some("one answers", || Some(client.servers(&web, 80)).filter(|all| all.len() == 1));
    for number in 0..4 {
        let (_, other) = expose(
            &cluster,
            &format!("other{number}"),
            json!({"selector": {"app": "web"}, "ports": both_protocols(None)}),
        );
        client.reach(&other, 80);
        assert_eq!(client.servers(&web, 80), chosen);
    }
    cluster.patch(&path, json!({"spec": {"sessionAffinity": "None"}}));
    until("both answer", || client.servers(&web, 80).len() == 2);

    cluster.kill();
    assert_eq!(client.servers(&web, 80).len(), 2);
    cluster.restart();
    cluster.patch(&format!("{PODS}/one"), json!({"metadata": {"labels": {"app": "retired"}}}));
    flow_reaches("two");

    run("nft flush ruleset");
    assert_eq!(client.reach(&web, 80).server, "two");
}

#[test]
fn outsiders_reach_what_is_published() {
    let Some((machine, outsider)) = Place::machine_and_outsider() else { return };
    let Some(cluster) = cluster_here() else { return };
    let ports = json!([
        {"containerPort": 8080, "hostPort": 7000},
        {"containerPort": 8080, "hostPort": 7001, "hostIP": "127.0.0.1"},
        {"containerPort": 8080, "hostPort": 7001, "hostIP": MACHINE, "protocol": "UDP"},
    ]);
    let mut spec = idle(json!({}));
    spec["containers"][0]["ports"] = ports;
    let web = start(&cluster, PODS, pod("web", spec));
    outsider.serve(9000);
    assert_eq!(web.reach(OUTSIDER, 9000).client, MACHINE);

    assert_eq!(outsider.reach(MACHINE, 7000).client, OUTSIDER);
    assert_eq!([web.ask(MACHINE, 7000).server, machine.ask("127.0.0.1", 7001).server], ["web", "web"]);
    assert_eq!(outsider.reach_udp(MACHINE, 7001).server, "web");
    assert_eq!(outsider.failure(MACHINE, 7001), Some(ErrorKind::ConnectionRefused));

    // A flow that began before its Service must not stay lost.
    let early = outsider.socket();
    assert!(ask_udp(&early, MACHINE, 30080).is_err());
    outsider.enter(|| run(&format!("ip route add 192.0.2.99 via {MACHINE}")));
    let spec = json!({"type": "LoadBalancer", "selector": {"app": "web"}, "ports": both_protocols(Some(30080)), "externalIPs": ["192.0.2.99"]});
    let (path, _) = expose(&cluster, "web", spec);
    for (address, port) in [(MACHINE, 30080), (MACHINE, 80), ("192.0.2.99", 80)] {
        for place in [&outsider, &machine, &web] {
            assert_eq!(place.reach(address, port).server, "web");
        }
    }
    assert_eq!(machine.ask("127.0.0.1", 30080).server, "web");
    until("the early flow is answered", || ask_udp(&early, MACHINE, 30080).is_ok());

    assert_ne!(outsider.ask(MACHINE, 80).client, OUTSIDER);
    cluster.patch(&path, json!({"spec": {"externalTrafficPolicy": "Local"}}));
    until("the source is kept", || outsider.ask(MACHINE, 80).client == OUTSIDER);
    let health_port = cluster.get(&path)["spec"]["healthCheckNodePort"].int() as u16;
    until("the node is healthy", || health(health_port).is_some_and(|reply| reply.starts_with("HTTP/1.1 200")));
    cluster.patch(&path, json!({"spec": {"loadBalancerSourceRanges": ["192.0.2.128/25"]}}));
    until("the outsider is shut out", || outsider.is_dropped(MACHINE, 80));
    assert_eq!(outsider.ask(MACHINE, 30080).server, "web");

    cluster.patch(&path, json!({"spec": {"selector": {"app": "none"}}}));
    until("the node is unhealthy", || health(health_port).is_some_and(|reply| reply.starts_with("HTTP/1.1 503")));

    let (_, far) = expose(&cluster, "far", json!({"ports": [{"port": 80}]}));
    let subsets = json!([{"addresses": [{"ip": OUTSIDER}], "ports": [{"port": 9000}]}]);
    cluster.create(ENDPOINTS, json!({"metadata": {"name": "far"}, "subsets": subsets}));
    assert_eq!([web.reach(&far, 80).server, machine.ask(&far, 80).server], ["outsider", "outsider"]);
}

#[test]
fn a_rollout_loses_no_request_and_the_last_pod_serves_as_it_goes() {
    let Some((machine, _outsider)) = Place::machine_and_outsider() else { return };
    let Some(cluster) = cluster_here() else { return };
    let version = |text: &str, seconds: u32| {
        let program = format!(
            "echo -n '{text} x' >/tmp/a; trap 'sleep {seconds}; exit' TERM; nc -ll -p 8080 -e cat /tmp/a & wait"
        );
        script(&program, json!({"readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1}}), json!({}))
    };
    let deployment = cluster.create(DEPLOYMENTS, workload("web", 2, version("old", 3)));
    let (_, web) =
        expose(&cluster, "web", json!({"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]}));
    machine.reach(&web, 80);
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let requests = scope.spawn(|| {
            // Bounded, so that a failure below ends the test.
            for _ in (0..3000).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                machine.ask(&web, 80);
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        cluster.patch(&deployment, json!({"spec": {"template": {"spec": version("new", 25)}}}));
        cluster.wait(PODS, "are all new", |pods| {
            pods["items"].items().iter().all(|pod| !pod.to_string().contains("'old x'"))
        });
        cluster.patch(&deployment, json!({"spec": {"replicas": 0}}));
        let is_leaving =
            |slice: &Value| slice["endpoints"].items().iter().all(|it| it["conditions"]["terminating"] == true);
        cluster.wait(SLICES, "all leave", |list| {
            list["items"].items().iter().filter(|it| name_of(it) != "kubernetes").all(is_leaving)
        });
        assert_eq!(machine.servers(&web, 80), ["new"]);
        is_over.store(true, Ordering::Relaxed);
        requests.join().unwrap();
    });
    cluster.delete(&format!("{PODS}?gracePeriodSeconds=1"));
    until("it is refused", || machine.failure(&web, 80) == Some(ErrorKind::ConnectionRefused));
    cluster.wait(PODS, "are gone", |pods| pods["items"].items().is_empty());
}
