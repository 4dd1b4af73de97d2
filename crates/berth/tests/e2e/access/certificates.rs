//! CertificateSigningRequests.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_api::find_condition;
use rcgen::{CertificateParams, DnType, KeyPair};

use super::*;

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const CLIENT: &str = "kubernetes.io/kube-apiserver-client";

fn request(key: &KeyPair, signer: &str, groups: [&str; 2]) -> Value {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "ann");
    params.distinguished_name.push(DnType::OrganizationName, groups[0]);
    params.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 10]), groups[1]);
    let pem = BASE64_STANDARD.encode(params.serialize_request(key).unwrap().pem().unwrap());
    with("ann", json!({"spec": {"request": pem, "signerName": signer, "usages": ["client auth"], "username": "root"}}))
}

fn approved(mut request: Value) -> Value {
    request.set("status", json!({"conditions": [{"type": "Approved", "status": "True"}]}));
    request
}

#[test]
fn an_approved_request_gives_a_certificate_with_all_its_groups() {
    let (cluster, key) = (Cluster::control_plane(), KeyPair::generate().unwrap());
    let too_much = request(&key, CLIENT, ["dev", "system:masters"]);
    assert_refused(cluster.call("POST", REQUESTS, &too_much), 403, "system:masters");
    let path = cluster.create(REQUESTS, approved(request(&key, CLIENT, ["dev", "ops"])));
    let stored = cluster.get(&path);
    assert_eq!((&stored["spec"]["username"], &stored["status"]), (&json!("admin"), &json!({})));

    let update = rule(&["update"], "certificates.k8s.io", "certificatesigningrequests/approval");
    grant_everywhere(&cluster, "bob", json!([update]));
    let approve =
        || Caller::impersonating(&cluster, "bob").call("PUT", &format!("{path}/approval"), &approved(stored.clone()));
    assert_refused(approve(), 403, "not permitted to approve");
    let approver = "system:certificates.k8s.io:kube-apiserver-client-approver";
    cluster.create(CLUSTER_BINDINGS, binding("bob", "ClusterRole", approver));
    assert_eq!(approve().0, 200);

    let issued = cluster.wait(&path, "is signed", |request| request["status"]["certificate"].is_string());
    let key = BASE64_STANDARD.encode(key.serialize_pem());
    let user = json!({"client-certificate-data": issued["status"]["certificate"], "client-key-data": key});
    let identity = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&identity, json!({"users": [{"user": user}]}).to_string()).unwrap();
    let ann = Caller { api: Api::new(&cluster.kubeconfig(), Some(identity.path())), headers: Vec::new() };
    assert_eq!(ann.identity()["groups"], json!(["dev", "ops", "system:authenticated"]));
    assert_eq!(ann.code(PODS), 403);
}

#[test]
fn the_node_signer_signs_only_for_nodes() {
    let (cluster, key) = (Cluster::control_plane(), KeyPair::generate().unwrap());
    let path =
        cluster.create(REQUESTS, request(&key, &format!("{CLIENT}-kubelet"), ["system:nodes", "system:masters"]));
    cluster.ok("PUT", &format!("{path}/approval"), &approved(cluster.get(&path)));
    let failed = cluster.wait(&path, "has failed", |request| find_condition(&request["status"], "Failed").is_object());
    assert!(failed["status"]["certificate"].is_null());
}
