//! The cluster's DNS, and the way from a pod to the API.

use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::time::Duration;

use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, Record, rdata::A};

use super::*;

/// The node's own address, on the calling thread's machine.
pub fn name_server() -> String {
    run("ip -o address show to 198.19.0.0/16").split([' ', '/']).find(|word| word.starts_with("198.")).unwrap().into()
}

fn question(name: &str, kind: &str) -> Vec<u8> {
    let mut request = Message::query();
    request.add_query(Query::query(Name::from_ascii(format!("{name}.")).unwrap(), kind.parse().unwrap()));
    request.to_vec().unwrap()
}

fn over_udp(place: &Place, server: &str, name: &str, kind: &str) -> Message {
    let (socket, mut buffer) = (place.socket(), [0; 4096]);
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    socket.send_to(&question(name, kind), (server, 53)).unwrap();
    let length = socket.recv(&mut buffer).unwrap();
    Message::from_vec(&buffer[..length]).unwrap()
}

fn over_tcp(place: &Place, server: &str, name: &str) -> Message {
    let (mut stream, request) = (place.enter(|| TcpStream::connect((server, 53)).unwrap()), question(name, "A"));
    stream.write_all(&[&(request.len() as u16).to_be_bytes(), &request[..]].concat()).unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    Message::from_vec(&reply[2..]).unwrap()
}

/// The answers, or else the response code.
pub fn lookup(place: &Place, server: &str, name: &str, kind: &str) -> Vec<String> {
    let reply = over_udp(place, server, name, kind);
    match &reply.answers[..] {
        [] => vec![format!("{:?}", reply.metadata.response_code)],
        answers => answers.iter().map(|record| record.data.to_string()).collect(),
    }
}

/// Becomes the machine's only resolver, which knows one name. It also takes port 53 of every address.
fn mock_upstream() {
    let settings = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&settings, "nameserver 127.0.0.1\n").unwrap();
    rustix::mount::mount_bind(settings.path(), "/etc/resolv.conf").unwrap();
    let socket = UdpSocket::bind("0.0.0.0:53").unwrap();
    std::thread::spawn(move || {
        let mut buffer = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut buffer) {
            let mut reply = Message::from_vec(&buffer[..length]).unwrap().into_response();
            let name = reply.queries[0].name.clone();
            if name.to_string() == "far.example.test." {
                reply.add_answer(Record::from_rdata(name, 60, RData::A(A::new(192, 0, 2, 50))));
            } else {
                reply.metadata.response_code = ResponseCode::NXDomain;
            }
            socket.send_to(&reply.to_vec().unwrap(), client).unwrap();
        }
    });
}

#[test]
fn names_resolve() {
    let Some((_machine, _outsider)) = Place::machine_and_outsider() else { return };
    mock_upstream();
    let Some(cluster) = cluster_here() else { return };
    let pod = start(&cluster, PODS, pod("db", idle(json!({"hostname": "first", "subdomain": "all"}))));
    let (selector, ports) = (json!({"app": "db"}), json!([{"name": "http", "port": 80, "targetPort": 8080}]));
    let (_, db) = expose(&cluster, "db", json!({"selector": selector, "ports": ports}));
    expose(&cluster, "all", json!({"selector": selector, "ports": ports, "clusterIP": "None"}));
    expose(&cluster, "empty", json!({"selector": {"app": "none"}, "clusterIP": "None"}));
    expose(&cluster, "far", json!({"type": "ExternalName", "externalName": "far.example.test"}));
    expose(&cluster, "near", json!({"type": "ExternalName", "externalName": "db.default.svc.cluster.local"}));
    expose(&cluster, "round", json!({"type": "ExternalName", "externalName": "round.default.svc.cluster.local"}));
    expose(&cluster, "many", json!({"clusterIP": "None"}));
    let addresses: Value = (1..=120).map(|last| json!({"ip": format!("192.0.2.{last}")})).collect();
    cluster.create(ENDPOINTS, json!({"metadata": {"name": "many"}, "subsets": [{"addresses": addresses}]}));

    let server = name_server();
    pod.socket().send_to(b"not a query", (&*server, 53)).unwrap();
    let full = |name: &str| format!("{name}.default.svc.cluster.local");
    let reverse = |address: &str| format!("{}.in-addr.arpa", address.rsplit('.').collect::<Vec<_>>().join("."));
    let (own, dashed) = (&*pod.address, pod.address.replace('.', "-"));
    let cases: [(String, &str, &[&str]); 20] = [
        (full("db"), "A", &[&db]),
        (full("DB"), "A", &[&db]),
        (full("db"), "AAAA", &["NoError"]),
        (full("_http._tcp.db"), "SRV", &["0 100 80 db.default.svc.cluster.local."]),
        (full("_http._udp.db"), "SRV", &["NXDomain"]),
        (reverse(&db), "PTR", &["db.default.svc.cluster.local."]),
        (full("all"), "A", &[own]),
        (full("first.all"), "A", &[own]),
        (full(&format!("{dashed}.db")), "A", &[own]),
        (full("_http._tcp.all"), "SRV", &["0 100 8080 first.all.default.svc.cluster.local."]),
        (reverse(own), "PTR", &["first.all.default.svc.cluster.local."]),
        (format!("{dashed}.default.pod.cluster.local"), "A", &[own]),
        (full("empty"), "A", &["NXDomain"]),
        (full("absent"), "A", &["NXDomain"]),
        ("default.svc.cluster.local".into(), "A", &["NoError"]),
        (full("far"), "A", &["far.example.test.", "192.0.2.50"]),
        (full("far"), "CNAME", &["far.example.test."]),
        (full("near"), "A", &["db.default.svc.cluster.local.", &db]),
        ("far.example.test".into(), "A", &["192.0.2.50"]),
        ("absent.example.test".into(), "A", &["NXDomain"]),
    ];
    until("all are known", || over_tcp(&pod, &server, &full("many")).answers.len() == 120);
    until("the pod is known", || {
        ["db", "all"].iter().all(|it| lookup(&pod, &server, &full(&format!("{dashed}.{it}")), "A") == [own])
    });
    for (name, kind, expected) in cases {
        assert_eq!(lookup(&pod, &server, &name, kind), expected, "{kind} {name}");
    }
    assert_eq!(over_udp(&pod, &server, &full("absent"), "A").authorities.len(), 1);
    assert_eq!(over_udp(&pod, &server, &full("round"), "A").metadata.response_code, ResponseCode::ServFail);
    let cut = over_udp(&pod, &server, &full("many"), "A");
    assert!(cut.metadata.truncation && (10..40).contains(&cut.answers.len()), "{cut}");

    pod.reach(&db, 80);
    let client =
        cluster.create(PODS, super::pod("client", script("nc db 80", json!({}), json!({"restartPolicy": "Never"}))));
    cluster.wait(&client, "has run", |pod| pod["status"]["phase"] == "Succeeded");
    assert!(cluster.get(&format!("{client}/log")).text().starts_with("db 10."));
}

#[test]
fn pods_reach_an_api_that_listens_on_loopback() {
    let Some(cluster) = require("nft").and_then(|()| require("kubectl")).and_then(|()| Cluster::with_shell()) else {
        return;
    };
    let pod = start_idle(&cluster, "client", "client");
    let slice = cluster.wait(&format!("{SLICES}/kubernetes"), "exists", |_| true);
    let endpoints = cluster.wait(&format!("{ENDPOINTS}/kubernetes"), "exists", |_| true);
    assert_eq!(slice["endpoints"][0]["addresses"][0], endpoints["subsets"][0]["addresses"][0]["ip"]);
    until("the Service leads somewhere", || pod.enter(|| TcpStream::connect("10.96.0.1:443").is_ok()));
    for name in ["10.96.0.1", "kubernetes.default.svc"] {
        let line = format!("--server=https://10.96.0.1 --tls-server-name={name} get --raw /readyz");
        assert_eq!(pod.enter(|| cluster.kubectl(&line, "")).trim(), "ok");
    }
}
