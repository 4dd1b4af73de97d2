//! Servers that share an etcd, backups, encryption, and stores that fail.

mod backup;
mod encryption;
pub mod etcd;
mod faults;
mod history;
mod sharing;
mod traffic;
mod turmoil;

use std::path::Path;
use std::process::Command;

use berth_api::JsonExt;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;
use etcd::Etcd;

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const LEADS: &str = "This server leads";

fn revision_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].text().parse().unwrap()
}

/// A ConfigMap.
fn holding(name: &str, text: &str) -> Value {
    json!({"metadata": {"name": name}, "data": {"text": text}})
}

fn server(flags: &[&str]) -> Cluster {
    Cluster::start(&[&["--no-node"], flags].concat())
}

/// What a `berth up` that must fail says.
#[track_caller]
fn refusal_to_start(data_dir: &Path, flags: &[&str]) -> String {
    stderr_of(berth().args(["up", "--no-node", "--data-dir"]).arg(data_dir).args(flags).args(["--", "true"]))
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "expected {words:?} in: {text}");
}

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Files of a test's own, whose paths serve as arguments.
struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}
