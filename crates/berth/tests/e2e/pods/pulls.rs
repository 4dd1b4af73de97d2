//! When a node pulls an image, and what the pod shows meanwhile.

use std::net::TcpListener;

use berth_api::architecture;

use super::*;
use crate::images::registry::{LOGIN, Registry, logins};
use crate::support::archive::{import, oci_archive, shell_layer};

#[test]
fn pulls_use_secrets_back_off_and_never_hold_up_a_deletion() {
    let (Some(layer), Some(cluster)) = (shell_layer(), Cluster::with_node()) else { return };
    let Some(registry) = Registry::start() else { return };
    registry.push("team/app", "1", architecture(), &[(&layer, layer.clone())]);
    let create = |name, image: &str, spec_fields| {
        let container =
            json!({"image": image, "command": ["/bin/sh", "-c", STAY], "env": [{"name": "PATH", "value": "/bin"}]});
        cluster.create(PODS, pod(name, spec(container, spec_fields)))
    };

    let private = format!("{}/team/app:1", Registry::WITH_TOKENS);
    let anonymous = create("anonymous", &private, json!({"imagePullSecrets": [{"name": "absent"}]}));
    assert!(cluster.wait_waiting(&anonymous, "ImagePullBackOff").contains("spec.imagePullSecrets"));
    assert!(cluster.wait_event("anonymous", "FailedToRetrieveImagePullSecret").contains("absent"));
    let secret = json!({
        "metadata": {"name": "login"},
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": logins(Registry::WITH_TOKENS, LOGIN)},
    });
    cluster.create("/api/v1/namespaces/default/secrets", secret);
    cluster.wait(&create("known", &private, json!({"imagePullSecrets": [{"name": "login"}]})), "is ready", is_ready);
    assert!(cluster.wait_event("known", "Pulled").starts_with("Successfully pulled"));
    cluster
        .wait(NODES, "lists the image", |nodes| nodes["items"][0]["status"]["images"].to_string().contains(&private));

    let unpushed = format!("{}/team/app:2", Registry::OPEN);
    let waiting = create("waiting", &unpushed, json!({}));
    assert!(
        cluster
            .wait_waiting(&waiting, "ImagePullBackOff")
            .contains("has no version 2 of team/app; change spec.containers[0].image")
    );
    assert!(import(&cluster, &oci_archive(&unpushed, &[&layer], &json!({}))).output().unwrap().status.success());
    cluster.wait(&waiting, "is ready", is_ready);

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let stuck = create("stuck", &format!("{}/app:1", silent.local_addr().unwrap()), json!({}));
    cluster.wait_event("stuck", "Pulling");
    cluster.delete(&stuck);
    cluster.wait_gone(&stuck);
}
