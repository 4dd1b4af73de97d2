//! Who owns what.

use berth_api::JsonExt;
use serde_json::json;

use super::{MAPS, apply, config_map, managers_of};
use crate::support::*;

const WEB: &str = "/apis/apps/v1/namespaces/default/deployments/web";

fn deployment(replicas: i64) -> String {
    let mut deployment = workload("web", 0, spec(json!({}), json!({})));
    (deployment["apiVersion"], deployment["kind"]) = (json!("apps/v1"), json!("Deployment"));
    deployment["spec"]["replicas"] = replicas.into();
    deployment.to_string()
}

#[test]
fn managers_share_dispute_and_give_up_fields_and_outlast_a_restart() {
    let (mut cluster, path) = (Cluster::control_plane(), format!("{MAPS}/m"));
    let send = |query: &str, data| apply(&cluster, &path, query, &config_map("m", data));
    let (code, created) = send("fieldManager=one", json!({"a": "1", "b": "1"}));
    assert_eq!(code, 201);
    assert_eq!(send("fieldManager=one", json!({"a": "1", "b": "1"})), (200, created));

    let (code, refusal) = send("fieldManager=two", json!({"a": "2"}));
    assert_eq!(
        (code, refusal["message"].text()),
        (409, "Apply failed with 1 conflict: conflict with \"one\": .data.a")
    );
    send("fieldManager=two", json!({"a": "1"}));
    assert_eq!(send("fieldManager=one", json!({"c": "1"})).1["data"], json!({"a": "1", "c": "1"}));
    let (_, forced) = send("fieldManager=two&force=true", json!({"c": "2"}));
    assert_eq!((&forced["data"], managers_of(&forced)), (&json!({"c": "2"}), vec!["two Apply".into()]));

    cluster.restart();
    assert_eq!(cluster.get(&path), forced);
    assert_eq!(cluster.list(&format!("{MAPS}?fieldSelector=metadata.name=m")), [forced]);
}

#[test]
fn applies_that_race_to_create_all_land() {
    let cluster = Cluster::control_plane();
    let (api, path): (&Api, _) = (&cluster, &format!("{MAPS}/m"));
    let send = |n| apply(api, path, &format!("fieldManager={n}"), &config_map("m", json!({format!("k{n}"): ""}))).0;
    let mut codes: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|n| scope.spawn(move || send(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    codes.sort();
    assert_eq!(codes, [200, 200, 200, 200, 200, 200, 200, 201]);
    assert_eq!(cluster.get(path)["data"].entries().count(), 8);
}

#[test]
fn controllers_and_scalers_own_what_they_write() {
    let cluster = Cluster::control_plane();
    apply(&cluster, WEB, "fieldManager=me", &deployment(1));
    cluster.patch(&format!("{WEB}/scale?fieldManager=scaler"), json!({"spec": {"replicas": 2}}));
    let web = cluster.wait(WEB, "has two pods", |web| web["status"]["replicas"] == 2);
    for manager in ["berth Update status", "me Apply", "scaler Update scale"] {
        assert!(managers_of(&web).contains(&manager.into()), "{web}");
    }
    assert!(cluster.list(PODS).iter().all(|pod| managers_of(pod).contains(&"berth Update".into())));
    let (code, refusal) = apply(&cluster, WEB, "fieldManager=me", &deployment(1));
    assert_eq!((code, &refusal["details"]["causes"][0]["field"]), (409, &json!(".spec.replicas")));
}

#[test]
fn a_field_dropped_from_the_manifests_is_removed_at_the_next_start() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config_map("m", json!({"a": "1", "b": "1"}))).unwrap();
    let mut cluster = Cluster::start(&["--no-node", "--manifests", file.path().to_str().unwrap()]);
    cluster.patch(&format!("{MAPS}/m"), json!({"data": {"a": "edited", "c": "mine"}}));
    std::fs::write(&file, config_map("m", json!({"a": "1"}))).unwrap();
    cluster.restart();
    assert_eq!(cluster.get(&format!("{MAPS}/m"))["data"], json!({"a": "1", "c": "mine"}));
}
