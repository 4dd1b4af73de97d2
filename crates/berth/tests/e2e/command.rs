//! `berth up` itself: its output, its exit status and its refusals.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use tempfile::TempDir;

use crate::containers::berth_links;
use crate::support::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/hello");
const UP: [&str; 4] = ["up", "--no-node", "--listen", "127.0.0.1:0"];

#[track_caller]
fn assert_one_line(command: &mut Command, words: &str) {
    let text = stderr_of(command);
    assert!(text.lines().count() == 1 && text.contains(words), "{text}");
}

#[test]
fn the_example_runs_in_a_throw_away_cluster_that_leaves_nothing() {
    let Some(()) = isolate() else { return };
    let script = r#"test -f "$KUBECONFIG" && echo "$BERTH_DATA_DIR" && trap 'kill $!; exit 42' HUP && { sleep 60 & kill -HUP $PPID; wait; }"#;
    let output = berth().args(["up", "--manifests", EXAMPLE, "--", "sh", "-c", script]).output().unwrap();
    let progress = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(42), "{progress}");
    assert!(progress.contains("Pods ready: 3 of 3") && progress.matches("http://10.").count() == 3, "{progress}");
    assert!(!fs::exists(String::from_utf8_lossy(&output.stdout).trim()).unwrap());
    assert_eq!(berth_links(), 0);
}

#[test]
fn without_root_there_is_a_control_plane_and_a_plain_word() {
    let folder = TempDir::new().unwrap();
    let mut command = berth();
    if rustix::process::geteuid().is_root() {
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        // Through `cp`, because a copy that this process held open could not be run while other tests fork.
        assert!(Command::new("cp").arg(command.get_program()).arg(folder.path()).status().unwrap().success());
        command = Command::new(folder.path().join("berth"));
        command.uid(65534).gid(65534).current_dir("/");
    }
    let output = command.env("TMPDIR", folder.path()).args(["up", "--", "true"]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains("Containers need root") && text.contains("serving at"), "{text}");
}

#[test]
fn a_busy_port_and_a_locked_or_unwritable_folder_each_give_one_line() {
    let cluster = Cluster::control_plane();
    let kubeconfig = fs::read(cluster.kubeconfig()).unwrap();
    assert_one_line(&mut cluster.command(&UP), "in use by another berth");
    assert_eq!(fs::read(cluster.kubeconfig()).unwrap(), kubeconfig);
    assert_eq!(fs::metadata(cluster.kubeconfig()).unwrap().permissions().mode() & 0o777, 0o600);

    let (taken, folder) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
    let address = taken.local_addr().unwrap().to_string();
    assert_one_line(
        berth().args(["up", "--no-node", "--listen", &address, "--data-dir"]).arg(folder.path()),
        "port is in use",
    );
    assert_one_line(berth().args(UP).args(["--data-dir", "/proc/berth"]), "cannot create the data folder");
}

#[test]
fn a_folder_with_somebody_elses_files_is_refused() {
    let folder = TempDir::new().unwrap();
    fs::create_dir_all(folder.path().join("containers/web")).unwrap();
    assert_one_line(berth().args(UP).arg("--data-dir").arg(folder.path()), "is not a berth data folder");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_damaged_database_is_refused_and_left_alone() {
    let mut cluster = Cluster::control_plane();
    cluster.create(CONFIG_MAPS, named("precious"));
    assert!(cluster.command(&["down"]).output().unwrap().status.success());
    cluster.kill();
    let path = cluster.data_dir().join("berth.db");
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.windows(8).position(|window| window == b"precious").unwrap()] = b'q';
    for damaged in [flipped, whole[..whole.len() / 2].to_vec(), vec![7; 5000], Vec::new()] {
        fs::write(&path, &damaged).unwrap();
        assert_one_line(&mut cluster.command(&UP), "is damaged");
        assert!(fs::read(&path).unwrap() == damaged);
    }
    fs::write(&path, whole).unwrap();
    cluster.restart();
    assert!(cluster.exists(&format!("{CONFIG_MAPS}/precious")));
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = String::from_utf8(berth().args(["completions", "bash"]).output().unwrap().stdout).unwrap();
    let ask = "COMP_WORDS=(berth up --mani); COMP_CWORD=2; _berth berth --mani up; echo ${COMPREPLY[*]}";
    let output = std::process::Command::new("bash").arg("-c").arg(format!("{script}\n{ask}")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--manifests\n");
}
