//! Which requests are approved by themselves, and certificates that renew.

use std::io::Write;
use std::sync::Arc;

use berth_api::{Clock, Draft, find_condition};
use berth_server::{Applicant, Authority, Credentials, Leaf, Trust};

use super::*;

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

/// Returns the request's path.
fn ask(api: &Api, identity: &[(&str, &str)], node: &str, signer: &str) -> String {
    let mut request = Applicant::from_pem(&Applicant::generate().unwrap()).unwrap().request(node).unwrap();
    request["spec"].set("signerName", format!("kubernetes.io/{signer}"));
    let headers = [identity, &[("Content-Type", "application/json")]].concat();
    let (code, reply) = api.raw("POST", REQUESTS, &headers, request.to_string().as_bytes());
    assert_eq!(code, 201, "{reply}");
    format!("{REQUESTS}/{}", name_of(&reply))
}

#[test]
fn only_a_free_name_or_a_nodes_own_is_approved_unasked() {
    const CLIENT: &str = "kube-apiserver-client-kubelet";
    let cluster = Cluster::control_plane();
    let token = String::from_utf8(cluster.command(&["token", "create"]).output().unwrap().stdout).unwrap();
    let (bearer, anonymous) = (format!("Bearer {}", token.trim()), Api::new(&cluster.kubeconfig(), None));
    let holder = [("Authorization", bearer.as_str())];
    let node = [("Impersonate-User", "system:node:a"), ("Impersonate-Group", "system:nodes")];
    let verdict = |path: &str| {
        let request = cluster.wait(path, "is decided", |request| request["status"]["conditions"].is_array());
        request["status"]["conditions"][0]["type"].text().to_owned()
    };
    assert_eq!(anonymous.raw("GET", NODES, &holder, b"").0, 403);
    let unanswered = [
        ask(&cluster, &node, "b", CLIENT),
        ask(&cluster, &node, "a", "kubelet-serving"),
        ask(&anonymous, &holder, "c", "kubelet-serving"),
        ask(&anonymous, &holder, "c", "kube-apiserver-client"),
    ];

    let rivals = [(); 2].map(|()| ask(&anonymous, &holder, "a", CLIENT));
    let mut verdicts = rivals.map(|path| verdict(&path));
    verdicts.sort();
    assert_eq!(verdicts, ["Approved", "Denied"]);
    let path = cluster.add_node("a");
    assert_eq!(verdict(&ask(&anonymous, &holder, "a", CLIENT)), "Denied");
    assert_eq!(verdict(&ask(&cluster, &node, "a", CLIENT)), "Approved");
    cluster.delete(&path);
    assert_eq!(verdict(&ask(&anonymous, &holder, "a", CLIENT)), "Approved");
    for path in unanswered {
        assert!(find_condition(&cluster.get(&path)["status"], "Approved").is_null());
    }

    let secret = format!("/api/v1/namespaces/kube-system/secrets/bootstrap-token-{}", &token[..6]);
    cluster.patch(&secret, json!({"stringData": {"expiration": "2001-01-01T00:00:00Z"}}));
    assert_eq!(anonymous.raw("GET", REQUESTS, &holder, b"").0, 401);
    cluster.wait_gone(&secret);
}

#[test]
fn certificates_renew_without_a_restart() {
    let Some(hosts) = Hosts::new() else { return };
    let server = hosts.add("server").up(&["--no-node", "--certificate-lifetime", "20s"]);
    let agent = hosts.add("worker").join(&server, &[]);
    let first = std::fs::read_to_string(agent.data_dir().join("node.pem")).unwrap();
    let expiry = Leaf::from_pem(&first).unwrap().expiry();
    until("every first certificate has expired", || Clock::real().now() > expiry.plus_seconds(1));

    assert!(!server.send("GET", NODES, &[], b"").is_ok_and(|response| response.status() == 200));
    let admin = || Api::new(&server.kubeconfig(), Some(&server.kubeconfig()));
    let path = admin().create(PODS, pod("late", plain_spec()));
    until("the pod is ready", || is_ready(&admin().get(&path)));
    assert_eq!(admin().call("GET", &format!("{path}/log"), &Value::Null).0, 200);
}

#[test]
fn a_nodes_port_is_for_servers_and_a_server_checks_whom_it_reaches() {
    let Some(hosts) = Hosts::new() else { return };
    let server = hosts.add("server").up(&["--no-node", "--node-grace", "1h"]);
    let agent = hosts.add("worker").join(&server, &[]);
    let health = |node: &str| server.call("GET", &format!("{NODES}/{node}/proxy/healthz"), &Value::Null);
    assert_eq!(health("worker").0, 200);

    let trust =
        Trust::from_pem(server.get(&format!("{CONFIG_MAPS}/kube-root-ca.crt"))["data"]["ca.crt"].text()).unwrap();
    let own = Leaf::from_pem(&std::fs::read_to_string(agent.data_dir().join("node.pem")).unwrap()).unwrap();
    let authority = Authority::from_pem(&std::fs::read_to_string(server.data_dir().join("authority.pem")).unwrap());
    let credentials = Credentials::new(Arc::new(authority.unwrap()), Clock::real(), true).unwrap();
    let node = Draft::new(&"nodes".into(), &server.get(&format!("{NODES}/worker"))).unwrap().at(1);
    let as_server = credentials.to_node(&node).unwrap();
    let is_served = |identity: &rustls::ClientConfig| {
        let mut tls = as_server.clone();
        tls.client_auth_cert_resolver = identity.client_auth_cert_resolver.clone();
        let connection = rustls::ClientConnection::new(Arc::new(tls), "worker".try_into().unwrap()).unwrap();
        let mut stream = rustls::StreamOwned::new(connection, TcpStream::connect((agent.host.address, 10250)).unwrap());
        stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").and_then(|()| stream.read_exact(&mut [0; 4])).is_ok()
    };
    let [as_node, as_nobody] = [Some(Arc::new(own)), None].map(|own| trust.to_servers(own).unwrap());
    assert_eq!([&as_server, &as_node, &as_nobody].map(is_served), [true, false, false]);

    // It reports itself as a kubelet, whose own certificate would pass.
    let path = server.add_node("misplaced");
    for (host, port) in [(&agent.host, 10250), (&server.host, 6443)] {
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": host.address}], "nodeInfo": {"kubeletVersion": "v1.34.0"},
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        });
        server.patch(&format!("{path}/status"), json!({"status": status}));
        let (code, refusal) = health("misplaced");
        assert!(code >= 500 && refusal["message"].text().contains("certificate"), "{code}: {refusal}");
    }
}
