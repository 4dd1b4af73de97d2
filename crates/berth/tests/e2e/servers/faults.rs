//! A store that is full or out of reach.

use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use super::*;

/// Creates ConfigMaps until one is refused. Returns the paths of the others, and the refusal.
fn fill(cluster: &Cluster) -> (Vec<String>, Value) {
    let mut paths = Vec::new();
    loop {
        assert!(paths.len() < 200, "it never fills up");
        let name = format!("filler-{}", paths.len());
        match cluster.call("POST", CONFIG_MAPS, &holding(&name, &"x".repeat(200_000))) {
            (201, _) => paths.push(format!("{CONFIG_MAPS}/{name}")),
            (_, refusal) => return (paths, refusal),
        }
    }
}

fn until_it_takes(cluster: &Cluster, object: &Value) {
    until("writes are taken again", || [201, 409].contains(&cluster.call("POST", CONFIG_MAPS, object).0));
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_recovers() {
    let Some(()) = isolate() else { return };
    let mut cluster = server(&[]);
    cluster.kill();
    mount("tmpfs", cluster.data_dir(), "tmpfs", MountFlags::empty(), c"size=12m,mode=700").unwrap();
    cluster.restart();
    let ballast = cluster.data_dir().join("ballast");
    std::fs::write(&ballast, vec![1; 8 << 20]).unwrap();

    let (paths, refusal) = fill(&cluster);
    assert_eq!(refusal["code"], 503);
    assert_says(refusal["message"].text(), "nothing was written: the disk of the server's data folder has no space");
    assert!(!paths.is_empty() && paths.iter().all(|path| cluster.exists(path)));
    assert!(!cluster.exists(&format!("{CONFIG_MAPS}/filler-{}", paths.len())));
    assert_says(&cluster.log(), "disk is full");

    std::fs::remove_file(ballast).unwrap();
    let later = cluster.create(CONFIG_MAPS, holding("later", &"x".repeat(200_000)));
    cluster.restart();
    assert!(paths.iter().chain([&later]).all(|path| cluster.exists(path)));
    cluster.kill();
    unmount(cluster.data_dir(), UnmountFlags::empty()).unwrap();
}

#[test]
fn a_server_starts_on_a_full_disk_however_it_was_stopped() {
    let Some(()) = isolate() else { return };
    // The kubeconfig cannot be rewritten, so the port must stay.
    let mut cluster = server(&["--listen", "127.0.0.1:6443"]);
    cluster.kill();
    mount("tmpfs", cluster.data_dir(), "tmpfs", MountFlags::empty(), c"size=12m,mode=700").unwrap();
    cluster.restart();
    let (ballast, path) = (cluster.data_dir().join("ballast"), cluster.create(CONFIG_MAPS, named("kept")));
    for (is_clean, name) in [(true, "after-down"), (false, "after-kill")] {
        if is_clean {
            succeed(&mut cluster.command(&["down"]));
        }
        cluster.kill();
        std::fs::write(&ballast, vec![1; 12 << 20]).unwrap_err();
        cluster.restart();
        assert!(cluster.exists(&path));
        std::fs::remove_file(&ballast).unwrap();
        cluster.create(CONFIG_MAPS, named(name));
    }
    cluster.kill();
    unmount(cluster.data_dir(), UnmountFlags::empty()).unwrap();
}

#[test]
fn etcd_recovers_from_its_quota_and_from_an_outage() {
    let Some(mut etcd) = Etcd::alone(Etcd::URL, &["--quota-backend-bytes", "4000000"]) else { return };
    let cluster = server(&["--etcd", Etcd::URL]);

    // History alone fills it, so berth can make room.
    let path = cluster.create(CONFIG_MAPS, named("busy"));
    let mut changes =
        (0..200).map(|round| cluster.call("PATCH", &path, &holding("busy", &format!("{round:03}").repeat(50_000))));
    assert_says(changes.find(|(code, _)| *code != 200).unwrap().1["message"].text(), "quota");
    until_it_takes(&cluster, &named("after-history"));

    let (paths, refusal) = fill(&cluster);
    assert_says(refusal["message"].text(), "quota");
    assert!(paths.iter().all(|path| cluster.exists(path)));

    let mut watch = cluster.watch(&format!("{PODS}?watch"));
    etcd.kill();
    for method in ["GET", "DELETE"] {
        let (code, refusal) = cluster.call(method, &path, &Value::Null);
        assert_eq!(code, 503);
        assert_says(refusal["message"].text(), "etcd is unreachable from this server or has no quorum");
    }
    assert_eq!(watch.next(), None);
    assert_says(cluster.call("GET", "/readyz", &Value::Null).1.text(), "[-]etcd failed");
    assert_says(&cluster.log(), "http://127.0.0.1:2379: Connection refused");

    etcd.restart(&["--quota-backend-bytes", "100000000"]);
    until_it_takes(&cluster, &holding("after-outage", &"x".repeat(200_000)));
    assert!(paths.iter().chain([&path]).all(|path| cluster.exists(path)));
    cluster.create(DEPLOYMENTS, workload("web", 1, plain_spec()));
    until("the controllers run again", || cluster.pods_of("web").len() == 1);
    assert_eq!(cluster.get("/readyz"), "ok");
}

#[test]
fn a_proxy_in_the_environment_does_not_keep_commands_from_a_local_cluster() {
    let cluster = server(&[]);
    succeed(cluster.command(&["token", "create"]).env("HTTPS_PROXY", "http://127.0.0.1:9").env_remove("NO_PROXY"));
}
