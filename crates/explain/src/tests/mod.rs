mod goldens;
mod openshift;
mod partial;
mod pods;
mod robustness;

use berth_snapshot::Snapshot;

use crate::{Answer, Cause, Explainer, Finding, Verdict};

/// A cluster at noon, in which every kind was captured.
fn cluster(yaml: &str) -> Snapshot {
    let mut snapshot = partial(yaml);
    snapshot.known.extend(snapshot.kinds.iter().map(|kind| kind.storage.clone()));
    snapshot.limited.clear();
    snapshot
}

/// Only the kinds in `yaml` were captured.
fn partial(yaml: &str) -> Snapshot {
    let mut snapshot = Snapshot::parse(yaml).unwrap();
    snapshot.captured = "2026-01-01T12:00:00Z".parse().unwrap();
    snapshot
}

fn ask(snapshot: &Snapshot, target: &str) -> Answer {
    Explainer::new(snapshot).why(&snapshot.find(target, "default").unwrap().key).unwrap()
}

fn kinds_in(finding: &Finding) -> Vec<&str> {
    finding.chain.iter().map(|link| link.object.kind.as_str()).collect()
}

const NODE: &str = "
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {allocatable: {cpu: 4, memory: 8Gi, pods: 110}, conditions: [{type: Ready, status: 'True'}]}
";
