//! `berth console`, in a real browser.

mod access;
mod browser;
mod live;
mod saved;

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use berth_api::JsonExt;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;
use browser::Browser;

const MARKUP: &str = "<img src=x onerror=alert(1)><b id=injected>bold</b>";

struct Console {
    process: Child,
    links: Lines<BufReader<ChildStdout>>,
    link: String,
}

impl Console {
    fn start(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut links = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { link: links.next().unwrap().unwrap(), process, links }
    }

    /// On a folder with one file of those objects.
    fn on_saved(objects: &[Value]) -> Self {
        let folder = TempDir::new().unwrap();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        std::fs::write(folder.path().join("objects.json"), list.to_string()).unwrap();
        Self::start(berth().args(["console", "--from"]).arg(folder.path()))
    }

    fn press_enter(&mut self) {
        self.process.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        self.link = self.links.next().unwrap().unwrap();
    }

    fn host(&self) -> &str {
        self.link.split('/').nth(2).unwrap()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

fn saved_node(name: &str, zone: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {berth_api::ZONE_LABEL: zone}},
        "status": {"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}
