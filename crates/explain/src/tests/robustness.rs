//! Snapshots come from files, and are not validated.

use std::sync::Arc;

use berth_api::Draft;
use serde_json::{Value, json};

use super::goldens::capture;
use super::*;

fn damage(value: &mut Value, rng: &mut fastrand::Rng) {
    let odd = [json!(null), json!(i64::MAX), json!(i64::MIN), json!("é\u{1b}[2J"), json!([]), json!({}), json!(0)];
    match value {
        Value::Number(_) if rng.u8(..4) == 0 => *value = odd[rng.usize(1..3)].clone(),
        _ if rng.u8(..25) == 0 => *value = odd[rng.usize(..odd.len())].clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| damage(item, rng)),
        Value::Object(fields) => fields.values_mut().for_each(|field| damage(field, rng)),
        _ => {}
    }
}

#[test]
fn damaged_objects_get_printable_answers() {
    let seeds = std::env::var("BERTH_WHY_SEEDS").map_or(4, |number| number.parse().unwrap());
    for whole in [capture("kubernetes", "fleet"), capture("berth", "containers")] {
        for seed in 0..seeds {
            let (mut snapshot, mut rng) = (whole.clone(), fastrand::Rng::with_seed(seed));
            for object in &mut snapshot.objects {
                let mut value = object.content();
                ["spec", "status"].iter().for_each(|part| damage(&mut value[part], &mut rng));
                *object = Arc::new(Draft::new(&object.key.resource, &value).unwrap().at(0));
            }
            let text = Explainer::new(&snapshot).survey(None).to_string();
            assert!(text.contains("problem") && !text.contains('\u{1b}'), "seed {seed}");
        }
    }
}

#[test]
fn owners_in_a_circle_end_the_chain() {
    let part = |name: &str, owner: &str| {
        format!(
            "{{apiVersion: example.test/v1, kind: Part, status: {{conditions: [{{type: Ready, status: 'False'}}]}},
              metadata: {{name: {name}, uid: {name}, ownerReferences: [{{kind: Part, name: {owner}, uid: {owner}}}]}}}}"
        )
    };
    let answer = ask(&cluster(&format!("{}\n---\n{}", part("a", "b"), part("b", "a"))), "part/a");
    assert_eq!(kinds_in(&answer.findings[0]), ["Part", "Part"]);
}

#[test]
fn a_command_keeps_odd_text_in_one_word() {
    let yaml = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: "a; b", deletionTimestamp: "2026-01-01T11:00:00Z", finalizers: ["it's"]}}"#;
    let command = ask(&cluster(yaml), "cm/a; b").findings[0].fixes[1].command.clone().unwrap();
    assert!(command.contains("patch 'configmap/a; b' ") && command.contains(r#""it'\''s""#), "{command}");
}
