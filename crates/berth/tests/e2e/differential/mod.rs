//! The same requests, sent to berth and to a real Kubernetes API server.
//!
//! Each YAML document in `cases/*/` is one case, and has a namespace of its own. `$NS` stands for that namespace, which
//! is also the default name of the object. A bare manifest counts as a case with only a `base`.
//!
//! ```yaml
//! given: [OBJECT]                    # created first, such as a CustomResourceDefinition
//! base: {apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: b}]}}
//! under: spec.containers.0           # where edits start, unless their path begins with `/`
//! ignore: [spec.ports.*.nodePort]    # not compared, nor is anything below
//! mutations: 10                      # how many seeded mutations of the base to create
//! create:                            # edits of the base, each created as a dry run
//!   - name: Bad                      # a value replaces what is there, and null removes it
//!   - {ports.0.containerPort: 0, /metadata.labels.example\.com/a: b}
//!   - {image: " ", known: why berth differs}
//! update:                            # the base is created; then edits of it, each put as a dry run
//!   - image: c
//!   - {via: status, /status.phase: Running}
//! steps:                             # then these, for real and in order
//!   - put: {image: c}                # edits of the current object
//!   - merge: {metadata: {labels: {a: b}}}
//!   - strategic: {spec: {containers: [{name: a, image: d}]}}
//!   - json: [{op: remove, path: /metadata/labels}]
//!   - {apply: {spec: {}}, manager: me, query: force=true}   # the base's type and name are filled in
//!   - {post: OBJECT, via: eviction}  # without `via`, creates any object
//!   - {get: {}, path: /apis/apps/v1} # `path` replaces the base's
//!   - table: {}
//!   - delete: {propagationPolicy: Orphan}
//! ```
//!
//! Any edit or step may have `via` (a subresource), `query`, `path`, `manager`, `ignore` and `known`. A case may have
//! `known` for the creation of its base. If its first step is an `apply` and it has no `update`, the base is not created.
//!
//! Compared are the code, the reason, the fields of the causes, the object without what is volatile, and that berth
//! warns of each field that Kubernetes does. `managedFields` count in cases that `apply` or say `managedFields: true`.
//! A `known` difference that is gone fails the test. Mutations are reported as a rate, which has a floor.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `BERTH_DIFF_CASES` | Folders or files, separated by commas, absolute or in `cases/` |
//! | `BERTH_DIFF_KUBECONFIG` | A running server on loopback, with a token, to use instead of starting one |
//! | `BERTH_DIFF_MUTATIONS`, `BERTH_DIFF_SEED` | Mutations for every case, and their seed |

mod answer;
mod edit;
pub mod reference;
mod replay;

use std::path::{Path, PathBuf};

use crate::support::Cluster;
use reference::Reference;
use replay::{Replay, Tally};

const MUTATION_FLOOR_PERCENT: usize = 97;

fn files_in(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(path) else { return vec![path.into()] };
    let mut files: Vec<_> = entries.flat_map(|entry| files_in(&entry.unwrap().path())).collect();
    files.sort();
    files
}

#[test]
fn berth_answers_as_kubernetes_does() {
    let Some(reference) = Reference::find_or_start() else { return };
    let berth = Cluster::control_plane();
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/differential/cases");
    let chosen = std::env::var("BERTH_DIFF_CASES").unwrap_or_default();
    let mut tally = Tally::default();
    let mut number = 0;
    for file in chosen.split(',').flat_map(|choice| files_in(&cases.join(choice))) {
        let name = file.strip_prefix(&cases).unwrap_or(&file).display();
        let documents = berth_api::codec::yaml::documents(&std::fs::read(&file).unwrap());
        for (index, case) in documents.unwrap_or_else(|why| panic!("{name}: {why}")).into_iter().enumerate() {
            number += 1;
            let namespace = format!("diff-{}-{number}", std::process::id());
            Replay::new(&reference, &berth, format!("{name}#{}", index + 1), namespace, case, &mut tally).run();
        }
    }
    let Tally { requests, known, failures, mutations, same_verdict, same_answer } = tally;
    println!("{requests} requests: {known} known differences, {failures} others");
    println!("{mutations} mutations: {same_verdict} accepted or refused alike, {same_answer} answered alike");
    assert!(requests > 0, "no case was found");
    assert_eq!(failures, 0, "berth differs from Kubernetes; see above");
    assert!(same_verdict * 100 >= mutations * MUTATION_FLOOR_PERCENT, "too many mutations are judged otherwise");
}
