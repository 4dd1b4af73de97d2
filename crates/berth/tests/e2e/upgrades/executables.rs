//! A release's executable.

use super::*;
use crate::servers::etcd::Etcd;

const ALLOWED: [&str; 3] = ["--allow-upgrades", "--upgrade-trial", "300ms"];

/// It adds a line to `starts`, in the data folder, each time that it runs.
fn recording(version: &str) -> Folder {
    Folder::new(version).with_script(r#"echo "$1 $$" >> "${0%/executables/*}/starts"; exec $berth "$@""#)
}

fn starts(data_dir: &Path) -> Vec<String> {
    fs::read_to_string(data_dir.join("starts")).unwrap_or_default().lines().map(Into::into).collect()
}

#[test]
fn a_server_changes_its_executable_under_running_containers_and_keeps_it() {
    let Some(()) = isolate() else { return };
    let mut cluster = Cluster::start(&ALLOWED);
    let (path, before) = cluster.run_pod("steady", plain_spec());
    let image = recording("1.0.0").import_into(&cluster.data_dir());
    ask_for(&cluster, &image);
    let status = completed(&cluster, &image);
    assert_eq!(find_condition(&status, "ExecutableApplied")["status"], "True");
    assert_eq!(starts(&cluster.data_dir()).len(), 2, "a trial, and then for good");

    cluster.restart();
    assert_eq!(starts(&cluster.data_dir()).len(), 3);
    let after = cluster.wait(&path, "is ready", is_ready);
    assert_eq!(main_container(&after)["containerID"], main_container(&before)["containerID"]);
    assert!(greeting_of(&after).contains("steady"));
    output_of(&mut cluster.command(&["image", "list"]));
    assert!(starts(&cluster.data_dir())[3].starts_with("image"));
}

#[test]
fn an_executable_that_does_not_stay_up_gives_way_to_the_old_one() {
    let Some(()) = isolate() else { return };
    let mut cluster = Cluster::start(&["--no-node", "--allow-upgrades", "--upgrade-trial", "1h"]);
    let kept = cluster.create(CONFIG_MAPS, named("kept"));
    let enter = r#"cd "${0%/executables/*}""#;
    let dies_soon = format!(r#"{enter}; $berth "$@" & until [ -s executables/pulse ]; do sleep 0.1; done; exit 4"#);
    let spoils_the_data = format!("{enter}; rm berth.db-wal; echo another format > berth.db; exit 5");
    for (script, words) in [
        ("exit 0", "before it came up (exit status: 0)"),
        (&dies_soon, "it came up (exit status: 4)"),
        (&spoils_the_data, "before it came up (exit status: 5)"),
    ] {
        ask_for(&cluster, &Folder::new("1.0.0").with_script(script).import_into(&cluster.data_dir()));
        assert_eq!(says(&cluster, "Failing", &["server ", words])["reason"], "ExecutableFailed");
        assert!(cluster.exists(&kept));
    }
    let image = Folder::new("1.0.1").import_into(&cluster.data_dir());
    ask_for(&cluster, &image);
    assert!(completed(&cluster, &image)["executable"].is_null());

    // In the middle of a trial, `down` leaves nothing running, and the next start tries again.
    ask_for(&cluster, &recording("1.0.2").import_into(&cluster.data_dir()));
    until("it is on trial", || starts(&cluster.data_dir()).len() == 1);
    output_of(&mut cluster.command(&["down"]));
    assert!(cluster.send("GET", VERSION, &[], b"").is_err());
    cluster.restart();
    until("it is on trial again", || starts(&cluster.data_dir()).len() == 2);
    output_of(&mut cluster.command(&["down"]));
}

#[test]
fn an_executable_that_hangs_is_ended() {
    let Some(()) = isolate() else { return };
    let cluster = Cluster::start(&["--no-node", "--allow-upgrades", "--upgrade-timeout", "500ms"]);
    ask_for(&cluster, &Folder::new("1.0.0").with_script("sleep 600").import_into(&cluster.data_dir()));
    says(&cluster, "Failing", &["did not come up within 500ms"]);
}

#[test]
fn servers_switch_singly_and_only_if_allowed() {
    let Some(_etcd) = Etcd::alone(Etcd::URL, &[]) else { return };
    let server = |flags: &[&str]| Cluster::start(&[&["--no-node", "--etcd", Etcd::URL], flags].concat());
    let (fixed, others) = (server(&[]), [server(&ALLOWED), server(&ALLOWED)]);
    let (log, release) = (fixed.data_dir().join("order"), Folder::new("1.0.0"));
    let release = release.with_script(&format!(r#"[ $1 = up ] && echo "$0" >> {}; exec $berth "$@""#, log.display()));
    others.iter().for_each(|server| drop(release.import_into(&server.data_dir())));
    let image = release.import_into(&fixed.data_dir());
    ask_for(&fixed, &image);
    let status = completed(&fixed, &image);

    let log = fs::read_to_string(log).unwrap();
    let order: Vec<_> = log.lines().collect();
    assert!(order.len() == 4 && order[0] == order[1] && order[1] != order[2] && order[2] == order[3], "{log}");
    let named = find_condition(&status, "ExecutableApplied")["message"].text();
    assert!(named.contains(fixed.data_dir().to_str().unwrap()) && named.matches("server ").count() == 1, "{named}");
    assert!(!fixed.data_dir().join("executables").exists());
}
