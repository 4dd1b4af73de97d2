//! Secrets at rest.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use super::*;

const FLAG: &str = "--encryption-key-file";
/// As it stands in a Secret's JSON.
const PASSWORD: &str = "c3dvcmRmaXNoLXN3b3JkZmlzaA==";

fn key(seed: u8) -> String {
    BASE64_STANDARD.encode([seed; 32])
}

fn secret(name: &str) -> Value {
    json!({"metadata": {"name": name}, "data": {"password": PASSWORD}})
}

fn text_of(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into()
}

fn passwords(cluster: &Cluster) -> usize {
    cluster.list(SECRETS).iter().filter(|secret| secret["data"]["password"] == PASSWORD).count()
}

#[test]
fn sqlite_and_its_backups_are_encrypted_from_whenever_a_key_is_given() {
    let files = Files::new();
    let (keys, backup) = (files.write("keys", "none"), files.path("backup"));
    let mut cluster = server(&[FLAG, &keys]);
    let database =
        |cluster: &Cluster| ["berth.db", "berth.db-wal"].map(|name| text_of(cluster.data_dir().join(name))).concat();
    cluster.create(SECRETS, secret("early"));
    cluster.delete(&cluster.create(SECRETS, secret("deleted")));
    assert!(database(&cluster).contains(PASSWORD));

    files.write("keys", key(1));
    cluster.restart();
    cluster.create(SECRETS, secret("late"));
    succeed(&mut cluster.command(&["backup", &backup]));
    assert!(!database(&cluster).contains(PASSWORD));
    assert!(!text_of(&backup).contains(PASSWORD) && !text_of(&backup).contains("PRIVATE KEY"));

    cluster.kill();
    let (wrong, short) = (files.write("wrong", key(9)), files.write("short", "c2hvcnQ="));
    let refused: [(&[&str], &str); 3] = [
        (&[], "pass --encryption-key-file"),
        (&[FLAG, &wrong], "a key that is not in"),
        (&[FLAG, &short], "32 bytes in base64"),
    ];
    for (flags, words) in refused {
        assert_says(&refusal_to_start(&cluster.data_dir(), flags), words);
        assert_says(&stderr_of(cluster.command(&["restore", &backup, "--replace"]).args(flags)), words);
    }
    succeed(&mut cluster.command(&["restore", &backup, "--replace", FLAG, &keys]));
    assert!(!database(&cluster).contains(PASSWORD));

    // Another key, and then none.
    for lines in [format!("{}\n{}\n", key(2), key(1)), key(2), format!("none\n{}", key(2)), "none".into()] {
        files.write("keys", lines);
        cluster.restart();
        assert_eq!(passwords(&cluster), 2);
    }
}

#[test]
fn etcd_is_encrypted_from_whenever_a_key_is_given_and_a_server_without_it_stops() {
    let Some(etcd) = Etcd::alone(Etcd::URL, &[]) else { return };
    let (files, plain) = (Files::new(), server(&["--etcd", Etcd::URL]));
    let stored = || etcd.control(&["get", "--prefix", "/"]);
    plain.create(SECRETS, secret("early"));
    assert!(stored().contains(PASSWORD) && stored().contains("PRIVATE KEY"));

    let cluster = server(&["--etcd", Etcd::URL, FLAG, &files.write("keys", key(1))]);
    until("the other server has stopped", || plain.log().contains("its Secrets are encrypted"));
    cluster.create(SECRETS, secret("late"));
    cluster.delete(&cluster.create(SECRETS, secret("deleted")));
    assert!(!stored().contains(PASSWORD) && !stored().contains("PRIVATE KEY"));
    assert_eq!(passwords(&cluster), 2);
    let flags = ["--etcd", Etcd::URL, FLAG, &files.write("wrong", key(9))];
    assert_says(&refusal_to_start(files.path("new").as_ref(), &flags), "a key that is not in");
}

#[test]
fn a_rewrite_that_ran_out_of_space_is_finished_by_the_next_start() {
    let Some(()) = isolate() else { return };
    let files = Files::new();
    let keys = files.write("keys", "none");
    let mut cluster = server(&[FLAG, &keys]);
    cluster.kill();
    mount("tmpfs", cluster.data_dir(), "tmpfs", MountFlags::empty(), c"size=24m,mode=700").unwrap();
    cluster.restart();
    for name in ["a", "b", "c", "d"] {
        cluster.create(CONFIG_MAPS, holding(name, &name.repeat(800_000)));
    }
    cluster.create(SECRETS, secret("kept"));
    let large = json!({"metadata": {"name": "deleted"}, "stringData": {"it": "swordfish".repeat(20_000)}});
    cluster.delete(&cluster.create(SECRETS, large));
    succeed(&mut cluster.command(&["down"]));

    let ballast = cluster.data_dir().join("ballast");
    std::fs::write(&ballast, vec![1; 24 << 20]).unwrap_err();
    let length = std::fs::metadata(&ballast).unwrap().len();
    std::fs::File::options().write(true).open(&ballast).unwrap().set_len(length - (1 << 20)).unwrap();
    files.write("keys", key(1));
    assert_says(&refusal_to_start(&cluster.data_dir(), &[FLAG, &keys]), "disk is full");
    std::fs::remove_file(ballast).unwrap();
    cluster.restart();
    assert!(!text_of(cluster.data_dir().join("berth.db")).contains(&BASE64_STANDARD.encode("swordfish")));
    cluster.kill();
    unmount(cluster.data_dir(), UnmountFlags::empty()).unwrap();
}
