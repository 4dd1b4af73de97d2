//! The proxies, against a server in the test's own network namespace that stands in for a pod.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

const ADDRESS: &str = "10.77.0.1";
const SERVICES: &str = "/api/v1/namespaces/default/services";

/// It answers with the request that it got, unless the path asks for something else.
fn answer(stream: &TcpStream) -> std::io::Result<()> {
    let (mut reader, mut request) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut request)? > 2 {}
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0);
    reader.take(length).read_to_string(&mut request)?;
    let (head, body) = match request.split(' ').nth(1) {
        Some("/page") => ("200 OK\r\nContent-Type: text/html", r#"<a href="/rewriteme">test</a>"#),
        Some("/moved") => ("201 Created\r\nLocation: /page?a=b", ""),
        Some(path) if let Some(kind) = path.strip_prefix("/broken/") => {
            let head = format!("200 OK\r\nContent-Type: text/{kind}\r\nTransfer-Encoding: chunked");
            return write!(&*stream, "HTTP/1.1 {head}\r\n\r\n4\r\nhalf\r\n");
        }
        _ => ("200 OK", request.as_str()),
    };
    write!(&*stream, "HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

#[test]
fn pods_services_and_nodes_are_proxied() {
    let Some(()) = require("ip").and_then(|()| isolate()) else { return };
    assert!(Command::new("ip").args(["address", "add", ADDRESS, "dev", "lo"]).status().unwrap().success());
    let listener = TcpListener::bind((ADDRESS, 8080)).unwrap();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(&stream))));
    let cluster = Cluster::control_plane();
    let node =
        json!({"metadata": {"name": "a"}, "status": {"addresses": [{"type": "InternalIP", "address": ADDRESS}]}});
    cluster.create(NODES, node);
    let web =
        cluster.create(PODS, pod("web", spec(json!({"ports": [{"name": "http", "containerPort": 8080}]}), json!({}))));
    let set_address =
        |ip| cluster.patch(&format!("{web}/status"), json!({"status": {"podIP": ip, "podIPs": [{"ip": ip}]}}));
    set_address(ADDRESS);
    cluster.create(SERVICES, json!({"metadata": {"name": "web"}, "spec": {"ports": [{"name": "main", "port": 80}]}}));
    let code = |path: &str| cluster.call("GET", &format!("{path}/proxy/"), &Value::Null).0;
    let mut slice = json!({
        "metadata": {"name": "web", "labels": {"kubernetes.io/service-name": "web"}}, "addressType": "IPv4",
        "ports": [{"name": "main", "port": 8080}], "endpoints": [{"addresses": [ADDRESS]}],
    });
    let slice_path = cluster.create("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", slice.clone());
    assert_eq!(code(&format!("{SERVICES}/web:main")), 503, "an endpoint that is no pod is not used");
    slice["endpoints"][0].set("targetRef", json!({"kind": "Pod", "name": "web"}));
    cluster.patch(&slice_path, slice);

    let pods = ["web", "web:8080", "http:web:http"].map(|name| format!("{PODS}/{name}"));
    let services = ["web", "web:80", "http:web:main"].map(|name| format!("{SERVICES}/{name}"));
    for root in pods.into_iter().chain(services).chain([format!("{NODES}/a:8080")]).map(|it| it + "/proxy") {
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] {
            let body = if method.starts_with('P') { "body" } else { "" };
            let path = format!("{root}/a%2Fb//c/?x=%20");
            let (code, echo) = cluster.raw(method, &path, &[("Authorization", "Basic secret")], body.as_bytes());
            let echo = echo.text();
            assert!(code == 200 && echo.starts_with(&format!("{method} /a%2Fb//c/?x=%20 ")), "{method} {root}: {echo}");
            assert!(echo.ends_with(&format!("\r\n\r\n{body}")) && !echo.contains("secret"), "{echo}");
        }
        assert_eq!(cluster.get(&format!("{root}/page")), format!(r#"<a href="{root}/rewriteme">test</a>"#));
        let moved = cluster.send("HEAD", &format!("{root}/moved"), &[], b"").unwrap();
        assert_eq!(moved.headers()["location"], format!("{root}/page?a=b"));
        let echo = cluster.get(&format!("{root}?x=1"));
        assert!(echo.text().contains(&format!("x-forwarded-uri: {root}/\r")), "it is redirected first: {echo}");
    }

    let echo = cluster.raw("GET", &format!("{web}/proxy/"), &[("Cookie", "a=1"), ("Cookie", "b=2")], b"").1;
    assert!(echo.text().contains("cookie: a=1; b=2\r"), "{echo}");
    for kind in ["plain", "html"] {
        let answer = cluster.send("GET", &format!("{web}/proxy/broken/{kind}"), &[], b"");
        let text = answer.and_then(|mut answer| answer.body_mut().read_to_string());
        assert!(text.is_err(), "half an answer looks whole: {text:?}");
    }
    let wrong = ["web:81", "web:other", "ftp:web:80", "absent"].map(|name| code(&format!("{PODS}/{name}")));
    assert_eq!(wrong, [503, 400, 400, 404]);
    set_address("127.0.0.1");
    assert_eq!(code(&web), 400);
}
