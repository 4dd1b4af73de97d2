//! `berth backup` and `berth restore`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

fn contents(api: &Api) -> Vec<Value> {
    let mut objects = [CONFIG_MAPS, SECRETS, NAMESPACES].map(|path| api.list(path)).concat();
    objects.iter_mut().for_each(|object| drop(object["metadata"].unset("resourceVersion")));
    objects
}

#[test]
fn a_cluster_moves_to_etcd_and_back_with_its_keys_and_with_rising_revisions() {
    let Some(_etcd) = Etcd::alone(Etcd::URL, &[]) else { return };
    let (files, mut old, on_etcd) = (Files::new(), server(&[]), ["--etcd", Etcd::URL]);
    let file = files.path("backup");
    let admin = files.write("kubeconfig", fs::read(old.kubeconfig()).unwrap());
    old.wait(&format!("{CONFIG_MAPS}/kube-root-ca.crt"), "exists", |_| true);
    old.create(SECRETS, json!({"metadata": {"name": "it"}, "stringData": {"password": "swordfish"}}));
    for name in ["a", "b", "c"] {
        old.create(CONFIG_MAPS, holding(name, &name.repeat(700_000)));
    }
    let saved = contents(&old);
    succeed(berth().args(["backup", &file]).env("KUBECONFIG", old.kubeconfig()));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let seen = revision_of(&old.ok("POST", CONFIG_MAPS, &named("too-late")));
    assert_says(&stderr_of(&mut old.command(&["restore", &file, "--replace"])), "in use by another berth");
    old.kill();
    assert_says(&refusal_to_start(&old.data_dir(), &on_etcd), "holds no berth cluster");

    let restore = |flags: &[&str]| {
        let mut command = berth();
        command.args(["restore", &file]).args(on_etcd).args(flags);
        command
    };
    let mut unrelated = server(&[]);
    unrelated.kill();
    assert_says(&stderr_of(restore(&["--data-dir"]).arg(unrelated.data_dir())), "pass --replace");
    succeed(restore(&["--data-dir"]).arg(old.data_dir()));
    assert_says(&refusal_to_start(&unrelated.data_dir(), &on_etcd), "holds another cluster");
    assert_says(&refusal_to_start(&old.data_dir(), &[]), "is in etcd");
    let mut moved = server(&on_etcd);
    assert_eq!(contents(&Api::new(&moved.kubeconfig(), Some(admin.as_ref()))), saved);
    assert!(moved.list(CONFIG_MAPS).iter().all(|object| revision_of(object) > seen));
    assert_eq!(
        moved.watch(&format!("{CONFIG_MAPS}?watch&resourceVersion={seen}")).next().unwrap()["object"]["code"],
        410
    );
    moved.patch(&format!("{CONFIG_MAPS}/a"), holding("a", "changed"));
    let (changed, second) = (contents(&moved), files.path("second"));
    succeed(&mut moved.command(&["backup", &second]));

    assert_says(&stderr_of(&mut restore(&[])), "pass --replace");
    until("it leads", || moved.log().contains(LEADS));
    assert_says(&stderr_of(&mut restore(&["--replace"])), "stop every server first");
    let seen = revision_of(&moved.ok("POST", CONFIG_MAPS, &named("too-late")));
    succeed(&mut moved.command(&["down"]));
    succeed(&mut restore(&["--replace"]));
    moved.restart();
    assert_eq!(contents(&moved), saved);
    assert!(revision_of(&moved.get(CONFIG_MAPS)) > seen);

    let seen = revision_of(&moved.get(CONFIG_MAPS));
    assert_says(&stderr_of(&mut old.command(&["restore", &second])), "pass --replace");
    succeed(&mut old.command(&["restore", &second, "--replace"]));
    old.restart();
    assert_eq!(contents(&Api::new(&old.kubeconfig(), Some(admin.as_ref()))), changed);
    assert!(revision_of(&old.get(CONFIG_MAPS)) > seen);
}

#[test]
fn a_folder_serves_the_cluster_that_was_restored_over_its_own() {
    let Some(_etcd) = Etcd::alone(Etcd::URL, &[]) else { return };
    let (files, source, mut target) = (Files::new(), server(&[]), server(&["--etcd", Etcd::URL]));
    let (file, path) = (files.path("backup"), source.create(CONFIG_MAPS, named("kept")));
    succeed(&mut source.command(&["backup", &file]));
    succeed(&mut target.command(&["down"]));
    let flags = ["restore", &file, "--etcd", Etcd::URL, "--replace", "--data-dir"];
    succeed(berth().args(flags).arg(target.data_dir()));
    target.restart();
    assert!(target.exists(&path));
}

#[test]
fn a_backup_that_is_not_whole_is_refused_and_restores_nothing() {
    let (files, cluster) = (Files::new(), server(&[]));
    let notes = files.write("notes", "mine");
    assert_says(&stderr_of(&mut cluster.command(&["backup", &notes])), "is not a backup");
    assert_eq!(fs::read(notes).unwrap(), b"mine");
    let (file, target) = (files.path("backup"), files.path("target"));
    assert_says(&stderr_of(berth().args(["backup", &file, "--data-dir", &target])), "there is no cluster in");
    succeed(&mut cluster.command(&["backup", &file]));

    let whole = fs::read(&file).unwrap();
    fs::write(cluster.data_dir().join("authority.pem"), "").unwrap();
    assert_says(&stderr_of(&mut cluster.command(&["backup", &file])), "authority.pem is damaged");
    assert_eq!(fs::read(&file).unwrap(), whole);

    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 2], &whole[at + 1..]].concat();
    let cut = [0, 5, 20, 40, whole.len() / 2, whole.len() - 1].map(|length| (whole[..length].to_vec(), "is truncated"));
    let altered = [
        (flipped(whole.len() / 2), "fails its checksum"),
        (flipped(whole.len() - 1), "fails its checksum"),
        ([&whole[..], b"\n"].concat(), "fails its checksum"),
        (flipped(20), "use a newer berth"),
        (flipped(0), "not a berth backup"),
    ];
    for (content, words) in cut.into_iter().chain(altered) {
        assert_says(&stderr_of(berth().args(["restore", &files.write("bad", content), "--data-dir", &target])), words);
        assert!(!Path::new(&target).exists());
    }
}

#[test]
fn an_interrupted_restore_is_not_taken_for_a_cluster() {
    let Some(mut etcd) = Etcd::alone(Etcd::URL, &["--max-request-bytes", "700000"]) else { return };
    let (files, mut cluster) = (Files::new(), server(&[]));
    let (file, on_etcd) = (files.path("backup"), ["--etcd", Etcd::URL]);
    let large = cluster.create(CONFIG_MAPS, holding("large", &"x".repeat(900_000)));
    succeed(&mut cluster.command(&["backup", &file]));
    cluster.kill();

    // A folder in a key's place stops it once the database is in.
    let obstacle = cluster.data_dir().join("token-key.pem");
    fs::remove_file(&obstacle).and_then(|()| fs::create_dir(&obstacle)).unwrap();
    stderr_of(&mut cluster.command(&["restore", &file, "--replace"]));
    fs::remove_dir(&obstacle).unwrap();
    assert_says(&refusal_to_start(&cluster.data_dir(), &[]), "has not finished");
    assert_says(&stderr_of(&mut cluster.command(&["backup", &file])), "has not finished");
    succeed(&mut cluster.command(&["restore", &file]));
    cluster.restart();
    assert!(cluster.exists(&large));

    assert_says(&stderr_of(berth().args(["restore", &file]).args(on_etcd)), "large has 900");
    assert_eq!(etcd.control(&["get", "--prefix", "/berth/"]).trim(), "");
    etcd.control(&["put", "/berth/meta/cluster", r#"{"format":1,"offset":0,"whole":false}"#]);
    assert_says(&refusal_to_start(files.path("new").as_ref(), &on_etcd), "has not finished");
    etcd.restart(&["--max-request-bytes", "1500000"]);
    etcd.control(&["endpoint", "health"]);
    succeed(berth().args(["restore", &file]).args(on_etcd));
    assert!(server(&on_etcd).exists(&large));
}

#[test]
fn a_lone_server_takes_over_the_node_of_the_machine_that_it_came_from() {
    let Some(()) = isolate() else { return };
    let (files, old, name) = (Files::new(), server(&["--node-grace", "1h"]), berth_node::host_name());
    let status = json!({"addresses": [{"type": "InternalIP", "address": "192.0.2.99"}]});
    old.create("/api/v1/nodes", json!({"metadata": {"name": name}, "status": status}));
    let lease = json!({"metadata": {"name": name}, "spec": {"renewTime": "2200-01-01T00:00:00.000000Z"}});
    old.create("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", lease);
    let (file, folder) = (files.path("backup"), files.path("new"));
    succeed(&mut old.command(&["backup", &file]));
    succeed(berth().args(["restore", &file, "--data-dir", &folder]));
    succeed(berth().args(["up", "--listen", "127.0.0.1:0", "--data-dir", &folder, "--", "true"]));
    succeed(berth().args(["down", "--data-dir", &folder]));
}
