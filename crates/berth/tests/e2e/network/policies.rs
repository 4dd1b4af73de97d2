//! NetworkPolicy on one node.

use super::*;

pub fn app(name: &str) -> Value {
    json!({"matchLabels": {"app": name}})
}

#[test]
fn ingress_is_limited_to_what_is_allowed() {
    let Some((machine, outsider)) = Place::machine_and_outsider() else { return };
    let Some(cluster) = cluster_here() else { return };
    let team = cluster.create(NAMESPACES, named("team"));
    let [friend, stranger] = ["friend", "stranger"].map(|name| start_idle(&cluster, name, name));
    let guest = start(&cluster, &format!("{team}/pods"), pod_of("friend", "guest", idle(json!({}))));
    let rules = json!([
        {"from": [{"podSelector": app("friend")}], "ports": [{"port": "http"}]},
        {"from": [{"namespaceSelector": {"matchLabels": {"trusted": "yes"}}, "podSelector": app("friend")}], "ports": [{"port": 9000, "endPort": 9001}]},
        {"from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}], "ports": [{"port": 9000}]},
        {"from": [{"ipBlock": {"cidr": "192.0.2.0/24", "except": ["192.0.2.2/31"]}}]},
    ]);
    let policy = cluster
        .create(POLICIES, json!({"metadata": {"name": "db"}, "spec": {"podSelector": app("db"), "ingress": rules}}));
    let db = start_idle(&cluster, "db", "db");
    [9000, 9001, 9002].into_iter().for_each(|port| db.serve(port));
    let (_, service) =
        expose(&cluster, "db", json!({"selector": {"app": "db"}, "ports": [{"port": 80, "targetPort": 8080}]}));
    outsider.enter(|| run(&format!("ip route add {} via {MACHINE}", db.address)));

    for (place, port) in [(&friend, 8080), (&machine, 9002), (&outsider, 9000)] {
        assert_eq!(place.ask(&db.address, port).server, "db");
    }
    for (place, port) in [(&stranger, 8080), (&friend, 9000), (&guest, 8080), (&guest, 9000), (&outsider, 8080)] {
        assert!(place.is_dropped(&db.address, port), "{} reaches port {port}", place.name);
    }
    assert!(place::ask_udp(&friend.socket(), &db.address, 8080).is_err());
    assert_eq!([friend.reach(&service, 80).server, db.ask(&service, 80).server], ["db", "db"]);
    assert!(stranger.is_dropped(&service, 80));
    assert_eq!(db.ask(&stranger.address, 8080).server, "stranger");

    cluster.patch(&team, json!({"metadata": {"labels": {"trusted": "yes"}}}));
    guest.reach(&db.address, 9001);
    assert!(guest.is_dropped(&db.address, 9002));
    cluster.patch(&format!("{PODS}/friend"), json!({"metadata": {"labels": {"app": "former"}}}));
    until("the friend is shut out", || friend.is_dropped(&db.address, 8080));
    cluster.delete(&policy);
    stranger.reach(&db.address, 8080);
}

#[test]
fn egress_is_limited_from_a_pods_first_packet() {
    let Some((machine, outsider)) = Place::machine_and_outsider() else { return };
    let Some(cluster) = cluster_here() else { return };
    let [db, other] = ["db", "other"].map(|name| start_idle(&cluster, name, name));
    [&machine, &outsider, &db].into_iter().for_each(|place| place.serve(9000));
    let rules = json!([{"to": [{"podSelector": app("db")}], "ports": [{"port": "http"}]}]);
    let spec = json!({"podSelector": app("web"), "policyTypes": ["Egress"], "egress": rules});
    let policy = cluster.create(POLICIES, json!({"metadata": {"name": "web"}, "spec": spec}));
    let program = format!("nc -w 1 {} 8080; nc -w 20 {} 8080", other.address, db.address);
    let first =
        cluster.create(PODS, pod_of("web", "first", script(&program, json!({}), json!({"restartPolicy": "Never"}))));
    let address =
        cluster.wait(&first, "has run", |pod| pod["status"]["phase"] == "Succeeded")["status"]["podIP"].take();
    let log = cluster.get(&format!("{first}/log"));
    assert!(log.text().contains(&format!("db {}", address.text())) && !log.text().contains("other"), "{log}");

    let (web, name_server) = (start_idle(&cluster, "web", "web"), dns::name_server());
    for address in [&*db.address, OUTSIDER, MACHINE] {
        assert!(web.is_dropped(address, 9000), "it reaches {address}");
    }
    assert!(web.is_dropped(&name_server, 53) && web.is_dropped("10.96.0.1", 443));
    assert_eq!(other.ask(&web.address, 8080).server, "web");

    let system = json!({"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}});
    let rules = json!([
        {"to": [{"namespaceSelector": system, "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}], "ports": [{"port": 53, "protocol": "UDP"}]},
        {"to": [{"ipBlock": {"cidr": "192.0.2.0/24", "except": [format!("{MACHINE}/32")]}}]},
        {"ports": [{"port": "http"}]},
    ]);
    cluster.patch(&policy, json!({"spec": {"egress": rules}}));
    web.reach(OUTSIDER, 9000);
    assert_eq!(web.ask(&other.address, 8080).server, "other");
    assert_eq!(dns::lookup(&web, &name_server, "kubernetes.default.svc.cluster.local", "A"), ["10.96.0.1"]);
    assert!(web.is_dropped(MACHINE, 9000) && web.is_dropped(&name_server, 53));
}
