//! Real agents, each with a root folder of its own.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use tempfile::TempDir;

use super::*;
use crate::joining::hosts::Hosts;

fn flags<'a>(root: &'a TempDir, restart: &'a str) -> Vec<&'a str> {
    vec![
        "--machine-config",
        "--machine-config-root",
        root.path().to_str().unwrap(),
        "--machine-config-restart",
        restart,
    ]
}

fn text(root: &TempDir, path: &str) -> Option<String> {
    fs::read_to_string(root.path().join(path)).ok()
}

#[test]
fn a_joined_node_writes_rolls_back_and_restores() {
    let Some(hosts) = Hosts::new() else { return };
    let (root, outside) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    fs::write(root.path().join("motd"), "mine").unwrap();
    symlink(outside.path(), root.path().join("out")).unwrap();
    let server = hosts.add("server").up(&["--no-node"]);
    let mut flags = flags(&root, r#"cd "$BERTH_ROOT"; echo "$(cat motd) $BERTH_ROLLBACK" >> restarts"#);
    flags.extend(["--machine-config-verify", r#"! grep poison "$BERTH_ROOT/motd""#]);
    let mut agent = hosts.add("one").join(&server, &flags);

    let escape = server.create(CONFIGS, config("40-escape", "worker", &[("/out/x", "1")]));
    await_words(&server, "worker", "Degraded", "file \"/out/x\": /out is a symlink that leaves the root folder");
    assert!(!was_ever_taken(&node(&server, "one")) && text(&outside, "x").is_none());

    let mut good = config("50-good", "worker", &[("/motd", "hello"), ("/etc/app/key", "secret")]);
    let key = &mut good["spec"]["config"]["storage"]["files"][1];
    (key["mode"], key["user"]) = (json!(0o400), json!({"id": 1234}));
    let unit = json!({"name": "app.service", "enabled": true, "contents": "[Install]\nWantedBy=multi-user.target\n"});
    good["spec"]["config"]["systemd"] = json!({"units": [unit]});
    let good = server.create(CONFIGS, good);
    server.delete(&escape);
    let rendered = await_updated(&server, "worker", &["50-good"]);
    let key = fs::metadata(root.path().join("etc/app/key")).unwrap();
    assert_eq!((key.mode() & 0o7777, key.uid(), key.len()), (0o400, 1234, 6));
    assert!(root.path().join("etc/systemd/system/multi-user.target.wants/app.service").is_symlink());

    let poison = server.create(CONFIGS, config("60-poison", "worker", &[("/motd", "poison"), ("/new", "")]));
    await_words(&server, "worker", "Degraded", "was rolled back: the verification failed: poison");
    let one = server.wait(&format!("{NODES}/one"), "takes pods", |node| !is_cordoned(node));
    assert_eq!([note(&one, CURRENT), note(&one, STATE)], [&rendered, "Degraded"]);
    assert_eq!((text(&root, "motd").unwrap().as_str(), text(&root, "new")), ("hello", None));

    agent.restart();
    // In this order, what is left in between is the config that the node has.
    server.delete(&poison);
    server.delete(&good);
    await_updated(&server, "worker", &[]);
    assert_eq!(text(&root, "restarts").unwrap(), "hello false\npoison false\nhello true\nmine false\n");
    assert!(!root.path().join("etc").exists());

    agent.start(&["join"]);
    server.wait(&format!("{NODES}/one"), "no longer accepts", |node| note(node, STATE).is_empty());
}

#[test]
fn a_server_goes_on_after_a_restart_that_kills_it() {
    let Some(()) = isolate() else { return };
    let root = TempDir::new().unwrap();
    let mut cluster = Cluster::start(&flags(&root, r#"kill -9 $PPID; echo once >> "$BERTH_ROOT/restarts""#));
    cluster.create(CONFIGS, config("50-motd", "master", &[("/etc/motd", "hello")]));
    until("it has been killed", || text(&root, "restarts").is_some_and(|text| !text.is_empty()));
    cluster.restart();
    let rendered = await_updated(&cluster, "master", &["50-motd"]);
    let server = &cluster.list(NODES)[0];
    assert!(note(server, CURRENT) == rendered && !is_cordoned(server));
    assert_eq!([text(&root, "etc/motd").unwrap(), text(&root, "restarts").unwrap()], ["hello", "once\n"]);
}
