use serde_json::json;

use super::*;
use crate::resource::{EVENTS, PODS};
use crate::{FieldSelector, Query};

#[test]
fn an_object_comes_back_from_its_draft_as_it_was() {
    let managers = json!([
        {"manager": "a", "fieldsV1": {"f:spec": {}}},
        {"manager": "b", "fieldsV1": {"f:podIPs": {r#"k:{"ip":"10.0.0.7"}"#: {}}}, "time": "2030-01-02T03:04:05Z"},
    ]);
    let decoy = r#","managedFields":[{}],"metadata":{"#;
    let metadata = json!({"name": "a", "labels": {"x": "y"}, "annotations": {"note": decoy}});
    let plain = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "n"}});
    let changes = [
        json!({}),
        json!({"metadata": {"managedFields": managers}}),
        json!({"spec": {"template": {"metadata": {"name": "b", "managedFields": managers}}}}),
        // These two cannot be skimmed.
        json!({"metadata": {"managedFields": managers}, "status": "fine"}),
        json!({"a\"b": 1}),
    ];
    for change in changes {
        let mut value = plain.clone();
        json_patch::merge(&mut value, &change);
        let draft = Draft::new(&PODS.into(), &value).unwrap();
        let back = Object::from_draft_json(&PODS.into(), draft.json(), 7).unwrap();
        assert_eq!(format!("{back:?}"), format!("{:?}", draft.at(7)));
        value["metadata"].set("resourceVersion", "7");
        assert_eq!((back.value(), back.size()), (value, back.json().len()));
        assert_eq!(back.selected("spec.nodeName"), "n");
        assert_eq!(back.only(&["spec.nodeName"])["spec"]["nodeName"], "n");
    }
    assert!(Object::from_draft_json(&PODS.into(), br#"{"metadata":{"name":"#, 7).is_err());
}

#[test]
fn no_value_of_one_selectable_field_is_taken_for_the_next() {
    let event = json!({"metadata": {"name": "a"}, "reason": "a\0b\u{ff},c", "type": "Warning"});
    let event = Draft::new(&EVENTS.into(), &event).unwrap().at(1);
    let selects =
        |text| Query { fields: FieldSelector::parse(EVENTS, text).unwrap(), ..Query::all(EVENTS) }.matches(&event);
    assert!(selects("type=Warning,source=") && selects("reason=a\0b\u{ff}\\,c"));
    assert!(!selects("reason=a"));
}
