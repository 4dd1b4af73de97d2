//! A node's rights are enough for its work.

use super::*;

#[test]
fn a_joined_node_mounts_secrets_tokens_and_claims_and_reclaims_its_volumes() {
    let Some(hosts) = Hosts::new() else { return };
    let server = hosts.add("server").up(&["--no-node"]);
    let agent = hosts.add("worker").join(&server, &[]);
    let Some(()) = agent.load_shell() else { return };
    let secret = json!({"metadata": {"name": "word"}, "stringData": {"word": "first\n"}});
    let secret = server.create("/api/v1/namespaces/default/secrets", secret);
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    let claim = json!({"metadata": {"name": "data"}, "spec": claim});
    let claim = server.create("/api/v1/namespaces/default/persistentvolumeclaims", claim);
    let volumes = json!([
        {"name": "word", "secret": {"secretName": "word"}}, {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
    ]);
    let mounts = json!([{"name": "word", "mountPath": "/secret"}, {"name": "data", "mountPath": "/data"}]);
    let text = "set -e; test -s /var/run/secrets/kubernetes.io/serviceaccount/token; cp /secret/word /data
        until grep -q second /secret/word; do sleep 0.1; done; cat /data/word /secret/word";
    let spec = script(text, json!({"volumeMounts": mounts}), json!({"volumes": volumes, "restartPolicy": "Never"}));
    let (path, _) = server.run_pod("reader", spec);
    server.patch(&secret, json!({"stringData": {"word": "second\n"}}));
    server.wait(&path, "has succeeded", |pod| pod["status"]["phase"] == "Succeeded");
    assert!(server.get(&format!("{path}/log")).text().ends_with("\nsecond\n"));

    let volume = format!("/api/v1/persistentvolumes/{}", server.get(&claim)["spec"]["volumeName"].text());
    server.delete(&path);
    server.delete(&claim);
    server.wait_gone(&volume);
    assert!(!agent.log().contains("forbidden"), "{}", agent.log());
}
