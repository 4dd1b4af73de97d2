//! Startup, liveness and readiness probes, and readiness gates.

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use rustls::pki_types::PrivateKeyDer;

use super::*;

const GRPC_PORT: u16 = 7001;
const HTTPS_PORT: u16 = 7002;

/// Tried every second, with time enough for a loaded machine.
fn probe(mut action: Value, failures: u32) -> Value {
    action.set("periodSeconds", 1);
    action.set("timeoutSeconds", 30);
    action.set("failureThreshold", failures);
    action
}

#[test]
fn probes_steer_readiness_and_restarts_also_over_a_restart_of_berth() {
    let Some(mut cluster) = Cluster::with_shell() else { return };
    let board = Board::new();
    let mut liveness = probe(json!({"httpGet": {"path": "/alive", "port": "web"}}), 1);
    liveness.set("terminationGracePeriodSeconds", 1);
    let container = json!({
        "ports": [{"name": "web", "containerPort": 80}],
        "startupProbe": probe(exec("cat /board/started"), 600),
        "livenessProbe": liveness,
        "readinessProbe": probe(exec("echo >>/board/tries; test -e /board/ready"), 1),
    });
    let text = "httpd -h /board; trap 'test -e /board/alive && exit' TERM; while :; do sleep 600 & wait; done";
    let path = board.create(&cluster, "web", script(text, container, json!({"terminationGracePeriodSeconds": 90})));

    // Until it has started, the liveness probe would fail, and is not tried.
    assert!(cluster.wait_event("web", "Unhealthy").contains("Startup probe failed: the command exited with 1: cat:"));
    ["alive", "started"].into_iter().for_each(|name| board.put(name));
    assert!(!is_ready(&cluster.wait(&path, "has started", |pod| main_container(pod)["started"] == true)));
    board.put("ready");
    let before = cluster.wait(&path, "is ready", is_ready);

    cluster.restart();
    let tries = board.lines("tries").len();
    until("it is probed again", || board.lines("tries").len() > tries + 1);
    assert_eq!(cluster.get(&path)["metadata"]["resourceVersion"], before["metadata"]["resourceVersion"]);

    board.take("ready");
    let unready = cluster.wait(&path, "is unready", |pod| !is_ready(pod));
    assert_eq!(main_container(&unready)["restartCount"], 0);
    board.put("ready");
    cluster.wait(&path, "is ready again", is_ready);

    ["started", "alive"].into_iter().for_each(|name| board.take(name));
    let restarted = cluster.wait(&path, "has restarted", |pod| main_container(pod)["restartCount"] == 1);
    assert_eq!(main_container(&restarted)["lastState"]["terminated"]["exitCode"], 137);
    assert!(cluster.wait_event("web", "Killing").contains("failed liveness probe"));
    board.put("alive");
    cluster.delete(&format!("{path}?gracePeriodSeconds=1"));
    cluster.wait_gone(&path);
}

#[test]
fn each_kind_of_probe_tells_success_from_failure() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let _servers = serve();
    let https = |path, token| {
        let headers = [json!({"name": "Token", "value": token})];
        json!({"httpGet": {"scheme": "HTTPS", "port": HTTPS_PORT, "path": path, "httpHeaders": headers}})
    };
    let cases = [
        ("tcp", json!({"tcpSocket": {"port": GRPC_PORT}}), None),
        ("closed", json!({"tcpSocket": {"port": 7003}}), Some("refused")),
        ("unnamed", json!({"tcpSocket": {"port": "none"}}), Some("spec.containers[0].readinessProbe names the port")),
        ("https", https("/moved", "good"), None),
        ("denied", https("/moved", "bad"), Some("statuscode: 403")),
        ("grpc", json!({"grpc": {"port": GRPC_PORT}}), None),
        ("sick", json!({"grpc": {"port": GRPC_PORT, "service": "sick"}}), Some("NOT_SERVING")),
    ];
    for (name, action, _) in &cases {
        let container = json!({"readinessProbe": probe(action.clone(), 1)});
        cluster.create(PODS, pod(name, script(STAY, container, json!({"hostNetwork": true}))));
    }
    for (name, _, complaint) in cases {
        let path = format!("{PODS}/{name}");
        let Some(words) = complaint else {
            cluster.wait(&path, "is ready", is_ready);
            continue;
        };
        let message = cluster.wait_event(name, "Unhealthy");
        assert!(message.contains(words) && !is_ready(&cluster.get(&path)), "{message}");
    }
}

#[test]
fn a_liveness_probe_that_cannot_be_tried_restarts_nothing() {
    let Some(cluster) = Cluster::with_shell() else { return };
    for (name, action) in
        [("port", json!({"httpGet": {"port": "none"}})), ("command", json!({"exec": {"command": ["none"]}}))]
    {
        let path = cluster.create(PODS, pod(name, script(STAY, json!({"livenessProbe": probe(action, 1)}), json!({}))));
        assert!(cluster.wait_event(name, "Unhealthy").contains("Liveness probe could not be tried"));
        let events =
            format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name},reason=Unhealthy");
        cluster.wait(&events, "has repeated", |list| list["items"][0]["count"].int() >= 3);
        assert_eq!(main_container(&cluster.get(&path))["restartCount"], 0);
    }
}

#[test]
fn a_failing_probes_event_names_its_container() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let failing = |name| shell(name, STAY, json!({"readinessProbe": probe(exec("false"), 1)}));
    cluster.create(PODS, pod("pair", json!({"containers": [failing("web"), failing("db")]})));
    let events = "/api/v1/namespaces/default/events?fieldSelector=reason=Unhealthy";
    let list = cluster.wait(events, "has one for each container", |list| list["items"].items().len() == 2);
    let mut paths: Vec<_> = list["items"].items().iter().map(|it| it["involvedObject"]["fieldPath"].text()).collect();
    paths.sort_unstable();
    assert_eq!(paths, ["spec.containers{db}", "spec.containers{web}"]);
}

#[test]
fn a_simulated_pod_passes_its_probes_and_waits_for_its_gate() {
    let cluster = Cluster::start(&["--simulated-nodes", "1"]);
    let failing = probe(json!({"tcpSocket": {"port": "none"}}), 1);
    let container = json!({"startupProbe": failing, "livenessProbe": failing, "readinessProbe": failing});
    let gates = json!({"readinessGates": [{"conditionType": "example.test/open"}]});
    let path = cluster.create(PODS, pod("gated", spec(container, gates)));
    let mut held =
        cluster.wait(&path, "has ready containers", |pod| condition(pod, "ContainersReady")["status"] == "True");
    assert_eq!(condition(&held, "Ready")["reason"], "ReadinessGatesNotReady");
    held["status"].push_to("conditions", json!({"type": "example.test/open", "status": "True"}));
    cluster.patch(&format!("{path}/status"), json!({"status": held["status"]}));
    cluster.wait(&path, "is ready", is_ready);
}

/// Serves gRPC and HTTPS in the test's own network until it is dropped.
fn serve() -> tokio::runtime::Runtime {
    let identity = rcgen::generate_simple_self_signed(["nobody.test".into()]).unwrap();
    #[expect(deprecated, reason = "the server uses ring too")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let config = config.with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    for port in [GRPC_PORT, HTTPS_PORT] {
        let (listener, tls) =
            (runtime.block_on(tokio::net::TcpListener::bind(("0.0.0.0", port))).unwrap(), tls.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (server, tls) = (Builder::new(TokioExecutor::new()), tls.clone());
                tokio::spawn(async move {
                    match port {
                        GRPC_PORT => server.serve_connection(TokioIo::new(stream), service_fn(health)).await,
                        _ => server.serve_connection(TokioIo::new(tls.accept(stream).await?), service_fn(page)).await,
                    }
                });
            }
        });
    }
    runtime
}

async fn page(request: Request<Incoming>) -> hyper::http::Result<Response<String>> {
    let response = match request.uri().path() {
        "/moved" => Response::builder().status(302).header("Location", "/here"),
        _ => Response::builder().status(if request.headers()["Token"] == "good" { 200 } else { 403 }),
    };
    response.body(String::new())
}

type Frames = StreamBody<stream::Iter<std::array::IntoIter<Result<Frame<Bytes>, Infallible>, 2>>>;

async fn health(request: Request<Incoming>) -> hyper::http::Result<Response<Frames>> {
    assert_eq!(request.uri().path(), "/grpc.health.v1.Health/Check");
    let is_sick = request.collect().await.unwrap().to_bytes().ends_with(b"\x0a\x04sick");
    let answer = Frame::data(vec![0, 0, 0, 0, 2, 8, if is_sick { 2 } else { 1 }].into());
    let end = Frame::trailers(HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]));
    Response::builder()
        .header("Content-Type", "application/grpc")
        .body(StreamBody::new(stream::iter([Ok(answer), Ok(end)])))
}
