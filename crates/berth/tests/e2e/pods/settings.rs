//! What a container is told, and what it leaves behind.

use super::*;

fn last_words(cluster: &Cluster, name: &str, text: &str, container: Value, mut spec: Value) -> String {
    spec.set("restartPolicy", "Never");
    let path = cluster.create(PODS, pod(name, script(text, container, spec)));
    let pod = cluster.wait(&path, "has ended", |pod| main_container(pod)["state"]["terminated"].is_object());
    main_container(&pod)["state"]["terminated"]["message"].text().into()
}

#[test]
fn a_container_learns_its_names_and_services_and_leaves_a_message() {
    let Some(cluster) = Cluster::with_shell() else { return };
    let service = json!({"metadata": {"name": "my-db"}, "spec": {"ports": [{"name": "sql", "port": 5432}]}});
    let address =
        cluster.get(&cluster.create("/api/v1/namespaces/default/services", service))["spec"]["clusterIP"].take();
    let report = "(hostname; cat /etc/resolv.conf; env) >/dev/termination-log";
    let config =
        json!({"nameservers": ["127.0.0.9"], "searches": ["a.test"], "options": [{"name": "ndots", "value": "2"}]});
    let spec = json!({"hostname": "one", "subdomain": "all", "setHostnameAsFQDN": true, "dnsPolicy": "None", "dnsConfig": config});
    let said = last_words(&cluster, "linked", report, json!({}), spec);
    for line in [
        "one.all.default.svc.cluster.local",
        "nameserver 127.0.0.9",
        "search a.test",
        "options ndots:2",
        "KUBERNETES_SERVICE_PORT=443",
        "MY_DB_SERVICE_PORT_SQL=5432",
        &format!("MY_DB_PORT_5432_TCP=tcp://{}:5432", address.text()),
    ] {
        assert!(said.lines().any(|it| it == line), "{line:?} is not in {said}");
    }
    let said = last_words(&cluster, "unlinked", report, json!({}), json!({"enableServiceLinks": false}));
    assert!(said.contains("KUBERNETES_SERVICE_HOST=") && !said.contains("MY_DB"), "{said}");

    let own_path = json!({"terminationMessagePath": "/words", "securityContext": {"runAsUser": 1000}});
    assert_eq!(last_words(&cluster, "own", "echo -n bye >/words", own_path, json!({})), "bye");
    let from_log = json!({"terminationMessagePolicy": "FallbackToLogsOnError"});
    assert_eq!(last_words(&cluster, "fine", "seq 100", from_log.clone(), json!({})), "");
    let said = last_words(&cluster, "failed", "seq 100; exit 1", from_log, json!({}));
    assert!(said.starts_with("21\n22\n") && said.ends_with("\n100\n"), "{said}");
}
