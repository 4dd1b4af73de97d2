//! `berth why`, on clusters in which faults were planted. `docs/why.md` says how to run this on Kubernetes.

mod plant;
mod record;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use berth_api::JsonExt;
use berth_explain::Explainer;
use berth_snapshot::Snapshot;
use nix::sched::{CloneFlags, unshare};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;
use plant::Planter;

const PATIENCE: Duration = Duration::from_secs(180);
/// A capture is costly, and would starve the cluster that it waits for.
const BETWEEN_CAPTURES: Duration = Duration::from_secs(1);

struct Scene {
    name: &'static str,
    kubeconfig: PathBuf,
    /// `None` for Kubernetes.
    berth: Option<Cluster>,
    planter: Planter,
    faults: Vec<Value>,
}

fn faults_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../explain/faults")
}

fn is_recording() -> bool {
    std::env::var_os("BERTH_WHY_RECORD").is_some()
}

impl Scene {
    /// `None` if the test must be skipped.
    fn plant(name: &'static str, start: impl FnOnce() -> Option<Cluster>) -> Option<Self> {
        let (kubeconfig, berth) = match std::env::var_os("BERTH_WHY_KUBECONFIG") {
            Some(path) => (path.into(), None),
            None => start().map(|cluster| (cluster.kubeconfig(), Some(cluster)))?,
        };
        let text = std::fs::read(faults_folder().join(format!("{name}.yaml"))).unwrap();
        let mut faults = berth_api::codec::yaml::documents(&text).unwrap()[0].items().to_vec();
        faults
            .retain(|fault| (berth.is_some() || fault["only"] != "berth") && (is_recording() || !fault["slow"].flag()));
        let planter = Planter::new(&kubeconfig);
        faults.iter().for_each(|fault| planter.plant(fault));
        Some(Self { name, kubeconfig, berth, planter, faults })
    }

    fn berth(&self, line: &str) -> String {
        let output = berth().args(line.split(' ')).env("KUBECONFIG", &self.kubeconfig).output().unwrap();
        assert!(output.status.success(), "berth {line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn capture(&self) -> Snapshot {
        let parent = TempDir::new().unwrap();
        let folder = parent.path().join("capture");
        self.berth(&format!("gather {}", folder.display()));
        Snapshot::read(&[folder]).unwrap()
    }

    /// Waits until each question has had its planted cause for an answer. A recording needs them all at once.
    fn await_causes(&self) -> Snapshot {
        let (deadline, mut answered) = (Instant::now() + PATIENCE, BTreeSet::new());
        loop {
            let snapshot = self.capture();
            let (explainer, mut wrong) = (Explainer::new(&snapshot), Vec::new());
            for fault in &self.faults {
                for (target, cause) in fault["why"].entries() {
                    let question = (fault["name"].text(), target);
                    let answer = explainer.why(&snapshot.find(target, question.0).unwrap().key).unwrap();
                    let is_settled = answer
                        .findings
                        .iter()
                        .all(|it| it.verdict != berth_explain::Verdict::Waiting || json!(it.cause) == *cause);
                    if json!(answer.cause()) == *cause && (is_settled || !is_recording()) {
                        answered.insert(question);
                    } else if is_recording() || !answered.contains(&question) {
                        wrong.push(format!("expected {cause}:\n{answer}"));
                    }
                }
            }
            if wrong.is_empty() {
                self.record(&snapshot);
                return snapshot;
            }
            assert!(Instant::now() < deadline, "{}", wrong.join("\n\n"));
            std::thread::sleep(BETWEEN_CAPTURES);
        }
    }

    fn record(&self, snapshot: &Snapshot) {
        let origin = if self.berth.is_some() { "berth" } else { "kubernetes" };
        if is_recording() {
            std::fs::write(faults_folder().join(format!("{origin}/{}.json", self.name)), record::trimmed(snapshot))
                .unwrap();
        }
    }
}

/// `berth down` would wait out the grace period of the pod that ignores SIGTERM.
impl Drop for Scene {
    fn drop(&mut self) {
        if let Some(cluster) = self.berth.as_ref().filter(|_| self.name == "containers") {
            let path = format!("{NAMESPACES}/grace/pods/app");
            cluster.call("DELETE", &format!("{path}?gracePeriodSeconds=1"), &Value::Null);
            cluster.wait_gone(&path);
        }
    }
}

#[test]
fn containers() {
    let start = || {
        isolate()?;
        unshare(CloneFlags::CLONE_NEWUTS).unwrap();
        rustix::system::sethostname(b"lab").unwrap();
        Cluster::with_shell()
    };
    let Some(scene) = Scene::plant("containers", start) else { return };
    scene.await_causes();
    until("the answer quotes the log", || {
        scene.berth("why pod/app -n crash").contains("log: fatal: DATABASE_URL is not set")
    });
}

#[test]
fn fleet() {
    let Some(scene) = require("kubectl").and_then(|()| Scene::plant("fleet", || Some(Cluster::control_plane()))) else {
        return;
    };
    let snapshot = scene.await_causes();

    let answer: Value = serde_json::from_str(&scene.berth("why svc web -n quota -o json")).unwrap();
    assert_eq!(answer["findings"][0]["cause"], "QuotaExceeded");
    assert!(scene.berth("why -n quota").starts_with("QuotaExceeded: 1 problem\n"));
    assert_eq!(scene.berth("why -n kube-public"), "Nothing is wrong.\n");
    for arguments in [["why", "pod/absent", "-ndefault"], ["why", "-n", "absent"]] {
        assert!(stderr_of(berth().args(arguments).env("KUBECONFIG", &scene.kubeconfig)).contains("absent"));
    }

    // The first command that an answer offers must cure the fault.
    let (explainer, home) = (Explainer::new(&snapshot), TempDir::new().unwrap());
    for fault in scene.faults.iter().filter(|fault| fault["cured"].is_array()) {
        let target = fault["why"].entries().next().unwrap().0;
        let answer = explainer.why(&snapshot.find(target, fault["name"].text()).unwrap().key).unwrap();
        let command = answer.findings[0].fixes.iter().find_map(|fix| fix.command.as_ref()).unwrap();
        let mut shell = std::process::Command::new("sh");
        let output =
            shell.args(["-c", command]).env("KUBECONFIG", &scene.kubeconfig).env("HOME", home.path()).output().unwrap();
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        fault["cured"].items().iter().for_each(|step| scene.planter.step(fault["name"].text(), step));
    }
}
