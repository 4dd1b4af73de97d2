//! Seeded properties of the patch formats, and their limits.

use serde_json::json;

use super::*;
use crate::JsonExt;
use crate::schema::arbitrary::{for_each_seed, junk, pod, pod_schema};
use crate::schema::fields::{Type, compare};

fn patched(document: &Value, patch: Patch) -> Result<Value, Status> {
    let mut document = document.clone();
    patch.apply(&mut document, pod_schema()).map(|()| document)
}

#[test]
fn a_json_patch_of_the_difference_leads_from_one_document_to_another() {
    for_each_seed(500, |rng| {
        let [from, to] = [(); 2].map(|()| json!({"spec": junk(rng, &["a", "b", "a/b", "~", "-1", ""], 4)}));
        assert_eq!(patched(&from, Patch::Json(json!(json_patch::diff(&from, &to)))), Ok(to));
    });
}

#[test]
fn a_strategic_patch_takes_full_effect_the_first_time() {
    for_each_seed(100, |rng| {
        let (live, patch) = (pod(rng), pod(rng));
        let once = patched(&live, Patch::Strategic(patch.clone())).unwrap();
        assert!(compare(&patch, &once, Type::Message(pod_schema())).removed.is_empty());
        let has = |name: &Value| once["spec"]["containers"].items().iter().any(|it| it["name"] == *name);
        assert!(live["spec"]["containers"].items().iter().all(|container| has(&container["name"])));
        assert_eq!(patched(&once, Patch::Strategic(patch)), Ok(once));
    });
}

#[test]
fn a_strategic_patch_of_junk_is_refused_or_leaves_no_directive() {
    let words =
        ["containers", "name", "a", "$patch", "delete", "replace", "$retainKeys", "$setElementOrder/containers"];
    for_each_seed(2000, |rng| {
        let live = json!({"spec": {"containers": [{"name": "a"}]}});
        match patched(&live, Patch::Strategic(json!({"spec": junk(rng, &words, 3)}))) {
            Ok(pod) => assert!(pod["spec"].as_object().is_none_or(|spec| !spec.keys().any(|key| key.starts_with('$')))),
            Err(status) => assert_eq!(status.reason, Reason::BadRequest),
        }
    });
}

#[test]
fn a_json_patch_can_neither_run_long_nor_grow_without_bound() {
    let repeated =
        |operation: Value, count| patched(&json!({"a": [{"b": 1}]}), Patch::Json(vec![operation; count].into()));
    let test = json!({"op": "test", "path": "/a/0/b", "value": 1});
    assert!(repeated(test.clone(), 10_000).is_ok());
    let doubling = json!({"op": "copy", "from": "/a", "path": "/a/-"});
    let deepening = json!({"op": "copy", "from": "/a", "path": "/a/0"});
    for outcome in [repeated(test, 10_001), repeated(doubling, 60), repeated(deepening, 200)] {
        assert_eq!(outcome.unwrap_err().reason, Reason::RequestEntityTooLarge);
    }
}
