//! Addresses and node ports.

use std::collections::BTreeSet;

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::{Api, Cluster};

const SERVICES: &str = "/api/v1/namespaces/default/services";
const ADDRESSES: &str = "/apis/networking.k8s.io/v1/ipaddresses";
const RANGES: &str = "/apis/networking.k8s.io/v1/servicecidrs";
const PORT_RECORD: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/berth-node-port-30001";

fn any(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"type": "NodePort", "ports": [{"port": 80}]}})
}

fn fixed(name: &str) -> Value {
    let spec = json!({"type": "NodePort", "clusterIP": "10.96.0.10", "ports": [{"port": 80, "nodePort": 30001}]});
    json!({"metadata": {"name": name}, "spec": spec})
}

fn create_at_once(api: &Api, count: usize, service: fn(&str) -> Value) -> Vec<(u16, Value)> {
    std::thread::scope(|scope| {
        let create = |index| scope.spawn(move || api.call("POST", SERVICES, &service(&format!("s{index}"))));
        (0..count).map(create).collect::<Vec<_>>().into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn concurrent_services_share_nothing() {
    let cluster = Cluster::control_plane();
    let answers = create_at_once(&cluster, 100, any);
    assert!(answers.iter().all(|(code, _)| *code == 201), "{answers:?}");
    for pointer in ["/spec/clusterIP", "/spec/ports/0/nodePort"] {
        let given: BTreeSet<_> = answers.iter().map(|(_, it)| it.pointer(pointer).unwrap().to_string()).collect();
        assert_eq!(given.len(), 100, "{pointer}");
    }
}

#[test]
fn one_of_many_gets_the_same_address_and_keeps_it_over_a_restart() {
    let mut cluster = Cluster::control_plane();
    let mut codes: Vec<_> = create_at_once(&cluster, 20, fixed).into_iter().map(|(code, _)| code).collect();
    codes.sort_unstable();
    assert_eq!(codes, [vec![201], vec![422; 19]].concat());
    cluster.kill();
    cluster.restart();
    let (code, refusal) = cluster.call("POST", SERVICES, &fixed("late"));
    assert!(code == 422 && refusal["message"].text().contains("already allocated"), "{refusal}");
}

#[test]
fn what_a_service_gives_up_is_free_at_once() {
    let cluster = Cluster::control_plane();
    let api: &Api = &cluster;
    api.ok("POST", &format!("{SERVICES}?dryRun=All"), &fixed("dry"));
    assert!(!api.exists(PORT_RECORD));
    let mut mislabelled = fixed("refused");
    mislabelled["metadata"]["labels"] = json!({"a": "not a label"});
    assert_eq!(api.call("POST", SERVICES, &mislabelled).0, 422);
    for round in 0..30 {
        let path = api.create(SERVICES, fixed(&format!("s{round}")));
        match round % 3 {
            0 => api.delete(&path),
            1 => api.patch(&path, json!({"spec": {"type": "ExternalName", "externalName": "example.com"}})),
            _ => {
                api.patch(&path, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
                api.delete(&path);
                assert_eq!(api.call("POST", SERVICES, &fixed("early")).0, 422);
                api.patch(&path, json!({"metadata": {"finalizers": null}}))
            }
        };
    }
    api.wait_gone(PORT_RECORD);
    api.wait_gone(&format!("{ADDRESSES}/10.96.0.10"));
}

#[test]
fn a_lost_record_comes_back() {
    let cluster = Cluster::control_plane();
    cluster.create(SERVICES, fixed("web"));
    for record in [PORT_RECORD, &format!("{ADDRESSES}/10.96.0.10")] {
        cluster.delete(record);
        cluster.wait(record, "names the Service", |record| record["spec"].to_string().contains("web"));
    }
}

#[test]
fn a_further_range_stays_while_it_is_used() {
    let cluster = Cluster::control_plane();
    let api: &Api = &cluster;
    let mut service = any("far");
    service["spec"]["clusterIP"] = json!("10.200.0.5");
    assert_eq!(api.call("POST", SERVICES, &service).0, 422);
    let range = api.create(RANGES, json!({"metadata": {"name": "more"}, "spec": {"cidrs": ["10.200.0.0/28"]}}));
    api.wait(&range, "is ready", |range| range["status"]["conditions"][0]["status"] == "True");
    let service = api.create(SERVICES, service);
    api.delete(&range);
    api.wait(&range, "is terminating", |range| range["status"]["conditions"][0]["reason"] == "Terminating");
    api.delete(&service);
    api.wait_gone(&range);
}
