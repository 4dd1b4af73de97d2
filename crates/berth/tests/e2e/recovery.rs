//! Crashes and restarts.

use std::sync::atomic::{AtomicUsize, Ordering};

use berth_api::JsonExt;
use serde_json::json;

use crate::containers::berth_links;
use crate::support::*;

#[test]
fn every_acknowledged_write_survives_kill_9() {
    let mut cluster = Cluster::control_plane();
    let (api, count) = (cluster.clone(), AtomicUsize::new(0));
    let write_until_cut_off = |writer: u32| {
        let names = (0..).map(|n| format!("w{writer}-{n}"));
        let create = |name: &String| api.send("POST", CONFIG_MAPS, &[], named(name).to_string().as_bytes());
        let acknowledged = names.take_while(|name| create(name).is_ok_and(|response| response.status() == 201));
        acknowledged.inspect(|_| _ = count.fetch_add(1, Ordering::Relaxed)).collect::<Vec<_>>()
    };
    let acknowledged: Vec<_> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..4).map(|writer| scope.spawn(move || write_until_cut_off(writer))).collect();
        until("many writes are in", || count.load(Ordering::Relaxed) > 200);
        cluster.kill();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    cluster.restart();
    let stored = cluster.list(CONFIG_MAPS);
    assert!(acknowledged.iter().all(|name| stored.iter().any(|object| name_of(object) == name)));
}

#[test]
fn a_damaged_log_is_noticed_and_not_dropped() {
    let mut cluster = Cluster::control_plane();
    cluster.create(CONFIG_MAPS, named("precious"));
    cluster.kill();
    let path = cluster.data_dir().join("berth.db-wal");
    let mut log = std::fs::read(&path).unwrap();
    log[200] ^= 0xff;
    std::fs::write(&path, &log).unwrap();
    assert!(
        stderr_of(&mut cluster.command(&["up", "--no-node", "--listen", "127.0.0.1:0"])).contains("was acknowledged")
    );
    assert!(std::fs::read(&path).unwrap() == log);
}

#[test]
fn running_containers_are_adopted_after_kill_9() {
    let Some(mut cluster) = Cluster::with_node() else { return };
    let (path, before) = cluster.run_pod("web", plain_spec());
    cluster.kill();
    assert_eq!(greeting_of(&before), "Hello from web");
    cluster.restart();
    let (_, other) = cluster.run_pod("other", plain_spec());
    assert_ne!(other["status"]["podIP"], before["status"]["podIP"]);
    assert_eq!(cluster.get(&path), before);
    cluster.delete(&path);
    cluster.wait_gone(&path);
}

#[test]
fn a_kill_in_the_middle_of_starting_runs_each_container_once() {
    let Some(mut cluster) = Cluster::with_node() else { return };
    cluster.run_pod("first", plain_spec());
    let path = cluster.create(DEPLOYMENTS, workload("web", 12, plain_spec()));
    until("one is ready", || cluster.pods_of("web").iter().any(is_ready));
    cluster.restart();
    cluster.wait(&path, "is ready", |deployment| deployment["status"]["readyReplicas"] == 12);
    for pod in cluster.pods_of("web") {
        assert_eq!(greeting_of(&pod), format!("Hello from {}", name_of(&pod)));
        assert_eq!(main_container(&pod)["restartCount"], 0);
    }
}

#[test]
fn down_undoes_everything_and_up_brings_the_pods_back() {
    let Some(mut cluster) = Cluster::with_node() else { return };
    let (path, _) = cluster
        .run_pod("web", spec(json!({}), json!({"terminationGracePeriodSeconds": 3600, "restartPolicy": "OnFailure"})));
    assert!(cluster.command(&["down"]).output().unwrap().status.success());
    assert_eq!(berth_links(), 0);
    assert!(
        !std::fs::read_to_string("/proc/thread-self/mounts").unwrap().contains(cluster.data_dir().to_str().unwrap())
    );

    cluster.restart();
    let back = cluster.wait(&path, "runs again", |pod| main_container(pod)["restartCount"] == 1 && is_ready(pod));
    assert_eq!(main_container(&back)["lastState"]["terminated"]["reason"].text(), "Terminated");
    assert_eq!(greeting_of(&back), "Hello from web");
}

#[test]
fn a_webhook_that_refuses_everything_is_named_and_does_not_stop_a_restart() {
    let mut cluster = Cluster::control_plane();
    let namespace = cluster.create(NAMESPACES, named("team"));
    cluster.create(&format!("{namespace}/configmaps"), named("held"));
    cluster.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:basic-user");
    let resources = ["clusterrolebindings", "configmaps"];
    let webhook = json!({
        "name": "down.example.test", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": resources}],
    });
    let configuration = cluster.create(
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        json!({"metadata": {"name": "down"}, "webhooks": [webhook]}),
    );
    cluster.restart();
    cluster.delete(&namespace);
    cluster.wait(&namespace, "names the webhook", |it| it["status"].to_string().contains("down.example.test"));
    cluster.delete(&configuration);
    cluster.wait_gone(&namespace);
}
