//! What the images of servers and databases rely on.

use tar::{EntryType, Header};

use super::*;

/// Entries without content, all of the user 999: the kind, the path, the mode and a link's target.
fn layer(entries: &[(EntryType, &str, u32, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (kind, path, mode, target) in entries {
        let mut header = Header::new_gnu();
        header.set_entry_type(*kind);
        header.set_link_name_literal(target).unwrap();
        header.set_size(0);
        header.set_mode(*mode);
        header.set_uid(999);
        header.set_gid(999);
        builder.append_data(&mut header, path, std::io::empty()).unwrap();
    }
    builder.into_inner().unwrap()
}

#[test]
fn a_database_finds_its_files_as_its_layers_meant_them() {
    let Some((shell, cluster)) = shell_layer().zip(Cluster::with_node()) else { return };
    let lower = layer(&[
        (EntryType::Directory, "tmp", 0o1777, ""),
        (EntryType::Directory, "var/db", 0o700, ""),
        (EntryType::Regular, "var/db/a", 0o600, ""),
        (EntryType::Symlink, "db", 0o777, "/var/db"),
        (EntryType::Link, "db/b", 0o600, "/var/db/a"),
        (EntryType::Fifo, "db/pipe", 0o620, ""),
        (EntryType::Symlink, "log", 0o777, "/dev/stdout"),
        (EntryType::Regular, "cache/old", 0o644, ""),
    ]);
    let upper = tar(&[("tmp/seed", b""), ("var/db/seed", b""), (".wh.cache", b""), ("cache/new", b"")]);
    let defaults = json!({"User": "999:999", "WorkingDir": "/work", "Volumes": {"/var/db": {}, "/absent": {}}});
    let archive = oci_archive("example.test/db:1", &[&shell, &lower, &tar(&[]), &upper], &defaults);
    let imported = import(&cluster, &archive).output().unwrap();
    assert!(imported.status.success(), "{imported:?}");

    let text = "pwd; touch /db/new; touch /tmp/new 2>&1; stat -c '%n %a %u' /tmp /var/db /db/new /db/pipe /absent; \
                stat -c %h /db/b; ls /cache >/log";
    let container = json!({"image": "example.test/db:1", "command": ["sh", "-c", text], "securityContext": {"readOnlyRootFilesystem": true}});
    let path = cluster.create(PODS, pod("db", spec(container, json!({"restartPolicy": "Never"}))));
    let ended = cluster.wait(&path, "has succeeded", |pod| pod["status"]["phase"] == "Succeeded");
    let expected = "/work\ntouch: /tmp/new: Read-only file system\n/tmp 1777 999\n/var/db 700 999\n/db/new 644 999\n\
                    /db/pipe 620 999\n/absent 755 0\n2\nnew\n";
    assert_eq!(cluster.kubectl("logs db", "").trim(), expected.trim());
    assert_eq!(main_container(&ended)["user"]["linux"], json!({"uid": 999, "gid": 999, "supplementalGroups": [999]}));

    let misnamed = cluster.create(PODS, pod("misnamed", spec(json!({"image": "example.test/DB:1"}), json!({}))));
    cluster.wait(&misnamed, "says why", |pod| main_container(pod)["state"]["waiting"]["reason"] == "InvalidImageName");
}

#[test]
fn an_unpadded_layer_and_a_cleared_entrypoint_run() {
    let Some((shell, cluster)) = shell_layer().zip(Cluster::with_node()) else { return };
    let (padded, defaults) = (tar(&[("word", b"ahoy")]), json!({"Entrypoint": [""], "Cmd": ["cat", "/word"]}));
    let archive = oci_archive("example.test/odd:1", &[&shell, &padded[..512 + 4]], &defaults);
    let imported = import(&cluster, &archive).output().unwrap();
    assert!(imported.status.success(), "{imported:?}");
    let once = json!({"restartPolicy": "Never"});
    let path = cluster.create(PODS, pod("odd", spec(json!({"image": "example.test/odd:1"}), once)));
    cluster.wait(&path, "has succeeded", |pod| pod["status"]["phase"] == "Succeeded");
    assert_eq!(cluster.get(&format!("{path}/log")), "ahoy");
}
