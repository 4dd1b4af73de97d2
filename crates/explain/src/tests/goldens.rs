//! The full answers about captures of the planted faults. `BERTH_BLESS=1` rewrites them.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use berth_api::JsonExt;
use berth_snapshot::Origin;

use super::*;

pub fn faults_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("faults")
}

pub fn capture(origin: &str, scene: &str) -> Snapshot {
    let text = std::fs::read_to_string(faults_folder().join(format!("{origin}/{scene}.json"))).unwrap();
    let mut snapshot = Snapshot::parse(&text).unwrap();
    snapshot.known.extend(snapshot.kinds.iter().map(|kind| kind.storage.clone()));
    snapshot.limited.clear();
    snapshot.origin = if origin == "berth" { Origin::Berth } else { Origin::Kubernetes };
    snapshot
}

fn check(origin: &str, scene: &str) {
    let snapshot = capture(origin, scene);
    let explainer = Explainer::new(&snapshot);
    let planted = std::fs::read(faults_folder().join(format!("{scene}.yaml"))).unwrap();
    let faults = berth_api::codec::yaml::documents(&planted).unwrap().remove(0);
    let mut transcript = String::new();
    for fault in faults.items().iter().filter(|fault| fault["only"].as_str().is_none_or(|only| only == origin)) {
        for (target, cause) in fault["why"].entries() {
            let namespace = fault["name"].text();
            let answer = explainer.why(&snapshot.find(target, namespace).unwrap().key).unwrap();
            assert_eq!(serde_json::json!(answer.cause()), *cause, "{answer}");
            writeln!(transcript, "$ berth why {target} -n {namespace}\n{answer}\n").unwrap();
        }
    }
    writeln!(transcript, "$ berth why\n{}", explainer.survey(None)).unwrap();
    let path = faults_folder().join(format!("{origin}/{scene}.txt"));
    if std::env::var_os("BERTH_BLESS").is_some() {
        std::fs::write(&path, &transcript).unwrap();
    }
    let golden = std::fs::read_to_string(path).unwrap();
    golden.lines().zip(transcript.lines()).for_each(|(expected, actual)| assert_eq!(actual, expected));
    assert_eq!(transcript.len(), golden.len());
}

#[test]
fn berths_containers() {
    check("berth", "containers");
}

#[test]
fn berths_fleet() {
    check("berth", "fleet");
}

#[test]
fn kubernetes_containers() {
    check("kubernetes", "containers");
}

#[test]
fn kubernetes_fleet() {
    check("kubernetes", "fleet");
}

#[test]
fn the_json_has_the_documented_shape() {
    let snapshot = capture("kubernetes", "fleet");
    let answer = Explainer::new(&snapshot).why(&snapshot.find("svc/web", "quota").unwrap().key).unwrap();
    assert_eq!(kinds_in(&answer.findings[0]), ["Service", "Deployment", "ReplicaSet", "ResourceQuota"]);
    let json = serde_json::json!(answer);
    let fields =
        |value: &serde_json::Value| value.entries().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" ");
    assert_eq!(fields(&json), "findings object summary unknowns verdict");
    assert_eq!(fields(&json["object"]), "kind name namespace resource");
    assert_eq!(fields(&json["findings"][0]), "cause chain evidence fixes likely reason verdict");
    assert_eq!(fields(&json["findings"][0]["fixes"][0]), "command text");
    assert_eq!(json["verdict"], "broken");
}

#[test]
fn the_manual_lists_every_cause() {
    let manual: BTreeSet<_> = include_str!("../../../../docs/why.md").split('`').collect();
    let variants = include_str!("../cause.rs").lines().filter_map(|line| line.strip_prefix("    ")?.strip_suffix(','));
    let unlisted: Vec<_> = variants.filter(|name| !manual.contains(name)).collect();
    assert_eq!(unlisted, [""; 0]);
}
