//! What is too large or too many, and how the server reports on itself.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;

use base64::Engine;
use berth_api::JsonExt;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::*;

type Connection = BufReader<rustls::StreamOwned<rustls::ClientConnection, TcpStream>>;

/// Opens an administrator's connections, on which a test writes HTTP by hand.
fn dialer(cluster: &Cluster) -> impl Fn(&str) -> Connection + use<> {
    let file = berth_api::codec::yaml::documents(&std::fs::read(cluster.kubeconfig()).unwrap()).unwrap().remove(0);
    let (server, user) = (&file["clusters"][0]["cluster"], &file["users"][0]["user"]);
    let pem = |value: &Value| base64::prelude::BASE64_STANDARD.decode(value.text()).unwrap();
    let certificate = |value| CertificateDer::from_pem_slice(&pem(value)).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate(&server["certificate-authority-data"])).unwrap();
    let key = PrivateKeyDer::from_pem_slice(&pem(&user["client-key-data"])).unwrap();
    #[expect(deprecated, reason = "the server uses ring too")]
    let config = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let config =
        Arc::new(config.with_client_auth_cert(vec![certificate(&user["client-certificate-data"])], key).unwrap());
    let address = server["server"].text().replace("https://", "");
    move |head| {
        let tls = rustls::ClientConnection::new(config.clone(), "localhost".try_into().unwrap()).unwrap();
        let mut stream = rustls::StreamOwned::new(tls, TcpStream::connect(&address).unwrap());
        stream.write_all(format!("{head}\r\nHost: localhost\r\n\r\n").as_bytes()).unwrap();
        BufReader::new(stream)
    }
}

fn code(connection: &mut Connection) -> u16 {
    connection.lines().next().unwrap().unwrap().split(' ').nth(1).unwrap().parse().unwrap()
}

/// The sum of the samples whose name and labels contain all of `parts`.
fn metric(cluster: &Cluster, parts: &[&str]) -> f64 {
    let text = cluster.get("/metrics");
    let samples = text.text().lines().filter(|line| !line.starts_with('#') && parts.iter().all(|it| line.contains(it)));
    samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[test]
fn a_client_that_sends_too_much_hears_why() {
    let cluster = Cluster::control_plane();
    let (dial, body) = (dialer(&cluster), vec![b' '; 20 << 20]);
    let post = |headers: &str| dial(&format!("POST {CONFIG_MAPS} HTTP/1.1\r\n{headers}"));
    assert_eq!(code(&mut post("Content-Length: 1000000000000")), 413);
    assert_eq!(code(&mut post("Content-Length: 4000000\r\nExpect: 100-continue")), 413);
    for (headers, start) in [
        (format!("Content-Length: {}", body.len()), String::new()),
        (format!("Content-Length: {}\r\nConnection: close", body.len()), String::new()),
        ("Transfer-Encoding: chunked".into(), format!("{:x}\r\n", body.len())),
    ] {
        let mut connection = post(&headers);
        connection.get_mut().write_all(&[start.as_bytes(), &body].concat()).unwrap();
        assert_eq!(code(&mut connection), 413, "{headers}");
    }
    let get =
        |query: String, filler: usize| dial(&format!("GET {PODS}?{query} HTTP/1.1\r\nFiller: x{}", "x".repeat(filler)));
    assert_eq!(code(&mut get(format!("labelSelector=a{}", ",a".repeat(1000)), 50_000)), 200);
    assert_eq!(code(&mut get(format!("labelSelector=a{}", ",a".repeat(20_000)), 0)), 400);
    assert_eq!(code(&mut get(String::new(), 20 << 20)), 431);
}

#[test]
fn a_small_body_cannot_make_a_huge_tree() {
    let cluster = Cluster::control_plane();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": vec![json!({}); 100_001]}});
    let binary = berth_api::codec::protobuf::encode(&pod, berth_api::schema::of_kind("v1", "Pod").unwrap());
    let text = pod.to_string().into_bytes();
    for (content_type, body) in [("application/json", &text), ("application/yaml", &text), (PROTOBUF, &binary)] {
        let (code, status) = cluster.raw("POST", PODS, &[("Content-Type", content_type)], body);
        assert!(code == 400 && status["message"].text().contains("more than 100000"), "{content_type}: {status}");
    }
    cluster.create(CONFIG_MAPS, json!({"metadata": {"name": "quoted"}, "data": {"a": "\"[{".repeat(200_000)}}));
}

#[test]
fn too_many_writes_are_told_to_retry_and_hold_up_no_reader() {
    let cluster = Cluster::control_plane();
    let dial = dialer(&cluster);
    let unfinished: Vec<_> =
        (0..400).map(|_| dial(&format!("POST {CONFIG_MAPS} HTTP/1.1\r\nContent-Length: 2"))).collect();
    until("every seat is taken", || metric(&cluster, &["inflight_requests", "mutating"]) == 400.0);
    let refused = cluster.send("POST", CONFIG_MAPS, &[], named("late").to_string().as_bytes()).unwrap();
    assert_eq!((refused.status().as_u16(), header(&refused, "retry-after")), (429, "1"));
    assert!(cluster.list(PODS).is_empty());
    drop(unfinished);
    until("the seats are free", || metric(&cluster, &["inflight_requests", "mutating"]) == 0.0);
    cluster.create(CONFIG_MAPS, named("late"));
}

#[test]
fn a_watcher_that_stops_reading_is_cut_off() {
    let cluster = Cluster::control_plane();
    let mut stalled = dialer(&cluster)(&format!("GET {CONFIG_MAPS}?watch=1 HTTP/1.1"));
    assert_eq!(code(&mut stalled), 200);
    let open_watches = || metric(&cluster, &["apiserver_longrunning_requests", "configmaps"]);
    assert_eq!(open_watches(), 1.0);
    for index in 0..20 {
        cluster.create(
            CONFIG_MAPS,
            json!({"metadata": {"name": format!("n{index}")}, "data": {"a": "x".repeat(900_000)}}),
        );
    }
    until("the watch is dropped", || open_watches() == 0.0);
    assert!(stalled.lines().map_while(Result::ok).filter(|line| line.contains("ADDED")).count() < 20);
}

#[test]
fn health_checks_have_names_and_metrics_count() {
    let cluster = Cluster::control_plane();
    assert_eq!(cluster.get("/readyz?verbose&exclude=etcd"), "[+]ping ok\n[+]etcd excluded: ok\nreadyz check passed\n");
    assert_eq!((cluster.get("/livez/ping"), cluster.exists("/healthz/other")), (json!("ok"), false));
    for _ in 0..3 {
        assert!(!cluster.exists(&format!("{PODS}/missing")));
    }
    cluster.create(PODS, pod("web", plain_spec()));
    assert_eq!(
        metric(&cluster, &["apiserver_request_total{", r#"code="404""#, r#"resource="pods""#, r#"verb="GET""#]),
        3.0
    );
    assert_eq!(metric(&cluster, &["apiserver_request_duration_seconds_count{", r#"verb="POST""#]), 1.0);
    assert_eq!(metric(&cluster, &[r#"apiserver_storage_objects{resource="pods"}"#]), 1.0);
    assert!(metric(&cluster, &["process_resident_memory_bytes"]) > 1e6);
    assert!(cluster.get("/metrics").text().contains("# TYPE apiserver_request_total counter\n"));
}
