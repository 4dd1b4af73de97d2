//! Logs, exec, attach, port forwarding, proxies and usage.

mod access;
mod commands;
mod proxy;
mod remote;
mod usage;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use berth_api::JsonExt;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

/// Someone at a shell, with a kubeconfig.
struct User {
    kubeconfig: PathBuf,
    home: TempDir,
    protocol: &'static str,
}

impl User {
    /// One for each protocol that kubectl speaks.
    fn all(kubeconfig: PathBuf) -> [Self; 2] {
        ["WebSocket", "SPDY"].map(|protocol| Self {
            kubeconfig: kubeconfig.clone(),
            home: TempDir::new().unwrap(),
            protocol,
        })
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("timeout");
        command.args(["100", "sh", "-c", line]).current_dir(&self.home).stdin(Stdio::null());
        for switch in ["KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"] {
            command.env(switch, (self.protocol == "WebSocket").to_string());
        }
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", self.home.path());
        command
    }

    /// Its status, output and errors.
    fn run(&self, line: &str) -> (i32, String, String) {
        let output = self.command(line).output().unwrap();
        let [text, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        (output.status.code().unwrap_or(-1), text, errors)
    }

    #[track_caller]
    fn output(&self, line: &str) -> String {
        let (status, text, errors) = self.run(line);
        assert_eq!(status, 0, "{line}, over {}: {errors}", self.protocol);
        text
    }
}
