//! `berth gather`, and reading back what it and kubectl save.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_api::{JsonExt, Key, resource};
use berth_snapshot::{Origin, Snapshot};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const SECRETS: &str = "/api/v1/namespaces/default/secrets";

/// Gives the folder, what the command printed, and the folder read back.
fn gather(cluster: &Cluster, flags: &[&str]) -> (TempDir, Value, Snapshot) {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("saved");
    let output = cluster.command(&["gather", "-o", "json"]).arg(&folder).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (parent, serde_json::from_slice(&output.stdout).unwrap(), Snapshot::read(&[folder]).unwrap())
}

fn paths_under(folder: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    children.flat_map(|child| paths_under(&child).into_iter().chain([child])).collect()
}

#[test]
fn a_gather_has_every_kind_and_page_but_no_secret_value() {
    let cluster = Cluster::control_plane();
    let (plain, encoded) = ("hunter2-hunter2", BASE64_STANDARD.encode("hunter2-hunter2"));
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": json!({"stringData": {"password": plain}}).to_string()});
    cluster
        .create(SECRETS, json!({"metadata": {"name": "login", "annotations": applied}, "data": {"password": encoded}}));
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let spec = json!({
        "group": "example.com", "scope": "Cluster", "names": {"kind": "Goose", "plural": "geese", "shortNames": ["gs"]},
        "versions": [{"name": "v1", "served": false, "storage": true, "schema": schema},
                     {"name": "v2", "served": true, "storage": false, "schema": schema}],
    });
    let definition = json!({"metadata": {"name": "geese.example.com"}, "spec": spec});
    cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition);
    cluster.wait("/apis/example.com/v2/geese", "is served", |_| true);
    cluster.create(
        "/apis/example.com/v2/geese",
        json!({"apiVersion": "example.com/v2", "kind": "Goose", "metadata": {"name": "grey"}}),
    );
    (0..501).for_each(|index| drop(cluster.create(CONFIG_MAPS, named(&format!("page-{index}")))));

    let (parent, printed, snapshot) = gather(&cluster, &[]);
    assert_eq!(
        (&printed["gaps"], &printed["objects"], snapshot.origin),
        (&json!([]), &json!(snapshot.objects.len()), Origin::Berth)
    );
    assert_eq!(snapshot.all(resource::CONFIG_MAPS).iter().filter(|it| it.key.name.starts_with("page-")).count(), 501);
    assert_eq!(snapshot.find("secret/login", "default").unwrap().content()["data"], json!({"password": ""}));
    assert_eq!(snapshot.find("gs/grey", "default").unwrap().key.resource, "geese.example.com");
    assert!(snapshot.is_whole(resource::JOBS));
    for path in paths_under(parent.path()) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        let text = fs::read_to_string(&path).unwrap_or_default();
        assert!(!text.contains(plain) && !text.contains(&encoded), "{path:?}");
    }
    assert!(stderr_of(cluster.command(&["gather"]).arg(parent.path().join("saved"))).contains("not empty"));
}

#[test]
fn what_a_user_may_not_list_is_unknown() {
    let cluster = Cluster::control_plane();
    let (account, rbac) =
        ("/api/v1/namespaces/default/serviceaccounts/default", "/apis/rbac.authorization.k8s.io/v1/namespaces/default");
    cluster.wait(account, "exists", |_| true);
    cluster.create(PODS, pod("seen", plain_spec()));
    let role = json!({"metadata": {"name": "reader"}, "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]});
    cluster.create(&format!("{rbac}/roles"), role);
    let subjects = json!([{"kind": "ServiceAccount", "namespace": "default", "name": "default"}]);
    let binding =
        json!({"metadata": {"name": "reader"}, "subjects": subjects, "roleRef": {"kind": "Role", "name": "reader"}});
    cluster.create(&format!("{rbac}/rolebindings"), binding);
    let token = cluster.ok("POST", &format!("{account}/token"), &json!({"spec": {}}))["status"]["token"].take();
    let mut config = berth_api::codec::yaml::documents(&fs::read(cluster.kubeconfig()).unwrap()).unwrap().remove(0);
    config["users"][0].set("user", json!({"token": token}));
    let path = cluster.data_dir().join("reader");
    fs::write(&path, config.to_string()).unwrap();

    let (_parent, printed, snapshot) = gather(&cluster, &["--kubeconfig", path.to_str().unwrap()]);
    assert!(snapshot.find("pod/seen", "default").is_ok() && snapshot.knows_in(resource::PODS, "default"));
    assert!(!snapshot.knows_in(resource::PODS, "kube-system") && !snapshot.knows(resource::NODES));
    assert!(
        printed["gaps"][0].text().contains(" nodes, ") && printed["gaps"][1].text().ends_with("default: pods"),
        "{printed}"
    );
    assert_eq!(json!(snapshot.gaps), printed["gaps"]);
}

#[test]
fn a_gather_has_the_logs_and_events_of_a_crashing_pod() {
    let Some(cluster) = Cluster::with_node() else { return };
    cluster.create(SECRETS, json!({"metadata": {"name": "login"}, "stringData": {"password": "hunter2"}}));
    let env = json!([{"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}]);
    let container = json!({"args": ["--greeting=Farewell $(WORD)", "--exit=1"], "env": env});
    let path = cluster.create(PODS, pod("crash", spec(container, json!({}))));
    cluster.wait_event("crash", "BackOff");
    cluster.wait(&path, "has restarted", |pod| main_container(pod)["restartCount"].int() > 0);
    let (_parent, _, snapshot) = gather(&cluster, &[]);
    let log = snapshot.saved_logs.read(&Key::new(resource::PODS, "default", "crash"), "main").unwrap();
    assert!([log.current, log.previous].concat().contains("Farewell [password of Secret login]"));
    assert!(snapshot.list(resource::EVENTS, "default").iter().any(|event| event.content()["reason"] == "BackOff"));
}

#[test]
fn what_kubectl_saves_reads_as_a_gather_does() {
    let Some(()) = require("kubectl") else { return };
    let cluster = Cluster::control_plane();
    let budget = json!({"metadata": {"name": "guard"}, "spec": {"maxUnavailable": "25%", "selector": {}}});
    cluster.wait(&cluster.create(BUDGETS, budget), "is counted", |it| it["status"]["observedGeneration"] == 1);
    cluster
        .create(CONFIG_MAPS, json!({"metadata": {"name": "odd"}, "data": {"on": "0644", "text": "a: b\n---\n- c\n"}}));
    let (parent, _, gathered) = gather(&cluster, &[]);
    for format in ["yaml", "json"] {
        let path = parent.path().join(format);
        fs::write(&path, cluster.kubectl(&format!("get pdb,cm --show-managed-fields -o {format}"), "")).unwrap();
        let saved = Snapshot::read(&[path]).unwrap();
        for reference in ["pdb/guard", "cm/odd"] {
            let [one, other] = [&saved, &gathered].map(|it| it.find(reference, "default").unwrap().value());
            assert_eq!(one, other);
        }
    }
}
