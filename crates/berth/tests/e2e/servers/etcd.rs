//! Real etcd members.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use super::*;

pub struct Etcd {
    command: Command,
    process: Child,
    pub url: String,
    _folder: TempDir,
}

impl Etcd {
    pub const URL: &str = "http://127.0.0.1:2379";

    /// One member, in a network of the test's own. `None` if the test must be skipped.
    pub fn alone(url: &str, flags: &[&str]) -> Option<Self> {
        require("etcd").and_then(|()| isolate())?;
        let mut command = Command::new("etcd");
        command.args(flags);
        let etcd = Self::start(command, url);
        until("etcd listens", || TcpStream::connect(url.split_once("//").unwrap().1).is_ok());
        Some(etcd)
    }

    pub fn start(mut command: Command, url: &str) -> Self {
        let folder = TempDir::new().unwrap();
        command.args(["--listen-client-urls", url, "--advertise-client-urls", url, "--data-dir"]);
        let process = command.arg(folder.path().join("data")).stderr(Stdio::null()).spawn().unwrap();
        Self { command, process, url: url.into(), _folder: folder }
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub fn restart(&mut self, more_flags: &[&str]) {
        self.kill();
        self.process = self.command.args(more_flags).spawn().unwrap();
    }

    /// What `etcdctl` prints, once it succeeds.
    pub fn control(&self, arguments: &[&str]) -> String {
        let run = || Command::new("etcdctl").args(["--endpoints", &self.url]).args(arguments).output().unwrap();
        let output = until_some("etcdctl succeeds", || Some(run()).filter(|output| output.status.success()));
        String::from_utf8_lossy(&output.stdout).into()
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.kill();
    }
}
