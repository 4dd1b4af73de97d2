//! Starts and stops real clusters.

use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use nix::sched::{CloneFlags, unshare};
use rustix::mount::{MountPropagationFlags, mount_change};
use tempfile::TempDir;

use super::{Api, skip};

pub fn berth() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
    command.env_remove("BERTH_DATA_DIR").stdin(Stdio::null());
    command
}

/// Runs a command that must fail with status 1, and returns what it said.
#[track_caller]
pub fn stderr_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(1), "{text}");
    text
}

/// Moves this test's thread, and all that it starts, into network and mount namespaces of its own.
pub fn isolate() -> Option<()> {
    if !rustix::process::geteuid().is_root() || unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS).is_err() {
        return skip("needs root, to run containers");
    }
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).unwrap();
    tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
        let (connection, handle, _) = rtnetlink::new_connection().unwrap();
        tokio::spawn(connection);
        handle.link().set(rtnetlink::LinkUnspec::new_with_name("lo").up().build()).execute().await.unwrap();
    });
    Some(())
}

/// Dereferences to an administrator's client. Dropping it removes everything that it ran.
pub struct Cluster {
    api: Api,
    server: Child,
    flags: Vec<String>,
    folder: TempDir,
}

impl Cluster {
    /// Needs no privileges. Its nodes, if a test makes any, have no agents.
    pub fn control_plane() -> Self {
        Self::start(&["--no-node", "--node-grace", "1h"])
    }

    /// `None` if the test must be skipped.
    pub fn with_node() -> Option<Self> {
        isolate().map(|()| Self::start(&[]))
    }

    pub fn start(flags: &[&str]) -> Self {
        let (folder, flags) = (TempDir::new().unwrap(), flags.iter().map(|flag| flag.to_string()).collect::<Vec<_>>());
        let (server, api) = launch(folder.path(), &flags);
        Self { api, server, flags, folder }
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.data_dir().join("kubeconfig")
    }

    /// What the server has written to standard error.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }

    /// Kills the server if it runs, and starts another on the same data.
    pub fn restart(&mut self) {
        self.kill();
        (self.server, self.api) = launch(self.folder.path(), &self.flags);
    }

    /// A `berth` subcommand on this cluster's data folder.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = berth();
        command.args(arguments).env("BERTH_DATA_DIR", self.data_dir()).env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// Runs a client program, such as kubectl, against this cluster.
    pub fn run(&self, program: &str, arguments: &[&str], input: &str) -> Output {
        let mut command = Command::new(program);
        command.args(arguments).env("KUBECONFIG", self.kubeconfig()).env("HOME", self.folder.path());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    /// `line` is split at spaces, and must succeed.
    #[track_caller]
    pub fn kubectl(&self, line: &str, input: &str) -> String {
        let output = self.run("kubectl", &line.split(' ').collect::<Vec<_>>(), input);
        assert!(output.status.success(), "kubectl {line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

fn launch(folder: &Path, flags: &[String]) -> (Child, Api) {
    let log = std::fs::File::options().append(true).create(true).open(folder.join("log")).unwrap();
    let mut command = berth();
    command.args(["up", "--data-dir"]).arg(folder.join("data")).args(flags);
    if !flags.iter().any(|flag| flag == "--listen") {
        command.args(["--listen", "127.0.0.1:0"]);
    }
    let mut server = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let kubeconfig = line.trim().strip_prefix("export KUBECONFIG=").map(Path::new);
    let kubeconfig =
        kubeconfig.unwrap_or_else(|| panic!("berth did not start: {:?}", std::fs::read_to_string(folder.join("log"))));
    (server, Api::new(kubeconfig, Some(kubeconfig)))
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.kill();
        let down = self.command(&["down"]).output().unwrap();
        if std::thread::panicking() {
            eprintln!("berth's log:\n{}", self.log());
        } else {
            assert!(down.status.success(), "{}", String::from_utf8_lossy(&down.stderr));
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}
