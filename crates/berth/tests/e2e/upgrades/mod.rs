//! Releases and the ClusterVersion.

mod executables;
mod levels;
mod pools;
mod refusals;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use berth_api::{JsonExt, find_condition};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const VERSION: &str = "/apis/config.openshift.io/v1/clusterversions/version";

/// A release's folder, with room beside it for its archive.
struct Folder(TempDir);

impl Folder {
    fn new(version: &str) -> Self {
        Self(TempDir::new().unwrap()).with("release.yaml", format!("version: {version}"))
    }

    fn with(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join("release").join(path);
        fs::create_dir_all(path.with_file_name("")).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn with_object(self, file: &str, (api_version, kind): (&str, &str), mut object: Value) -> Self {
        object.set("apiVersion", api_version);
        object.set("kind", kind);
        self.with(&format!("manifests/{file}"), object.to_string())
    }

    fn with_map(self, file: &str, name: &str) -> Self {
        self.with_object(file, ("v1", "ConfigMap"), named(name))
    }

    /// A script stands in for the executable. In it, `$berth` is the real one.
    fn with_script(self, text: &str) -> Self {
        self.with("berth", format!("#!/bin/sh\nberth={}\n{text}\n", env!("CARGO_BIN_EXE_berth")))
    }

    fn archive(&self) -> PathBuf {
        self.0.path().join("release.tar")
    }

    fn builder(&self) -> Command {
        let mut command = berth();
        command.args(["release", "build"]).arg(self.0.path().join("release")).arg(self.archive());
        command
    }

    #[track_caller]
    fn build(&self) -> String {
        output_of(&mut self.builder())
    }

    /// Returns the image's name.
    #[track_caller]
    fn import_into(&self, data_dir: &Path) -> String {
        let image = self.build();
        output_of(berth().args(["image", "import", "--data-dir"]).arg(data_dir).arg(self.archive()));
        image
    }
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

fn ask_for(api: &Api, image: &str) {
    api.patch(VERSION, json!({"spec": {"desiredUpdate": {"image": image, "version": null}}}));
}

/// Waits through restarts of the server until the status, for the latest spec, passes `test`.
#[track_caller]
fn status_when(api: &Api, what: &str, test: impl Fn(&Value) -> bool) -> Value {
    let mut shown = Value::Null;
    until_some(what, || {
        let text = api.send("GET", VERSION, &[], b"").ok()?.body_mut().read_to_string().ok()?;
        let mut version: Value = serde_json::from_str(&text).ok()?;
        let status = version["status"].take();
        if status != shown {
            println!("{:?}", status["conditions"].items().iter().map(|it| it["message"].text()).collect::<Vec<_>>());
            shown = status.clone();
        }
        (status["observedGeneration"] == version["metadata"]["generation"] && test(&status)).then_some(status)
    })
}

/// Waits until that condition has all the words in its message, and returns the condition.
#[track_caller]
fn says(api: &Api, kind: &str, words: &[&str]) -> Value {
    let has_them = |status: &Value| words.iter().all(|it| find_condition(status, kind)["message"].text().contains(it));
    find_condition(&status_when(api, &format!("{kind} says {words:?}"), has_them), kind).clone()
}

#[track_caller]
fn completed(api: &Api, image: &str) -> Value {
    let is_done = |latest: &Value| latest["image"] == image && latest["state"] == "Completed";
    status_when(api, &format!("{image} is completed"), |status| is_done(&status["history"][0]))
}

fn history(status: &Value) -> Vec<String> {
    status["history"].items().iter().map(|it| format!("{} {}", it["version"].text(), it["state"].text())).collect()
}
