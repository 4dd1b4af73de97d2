//! The forms in which objects, lists and watches are sent.

use std::io::Read;

use berth_api::codec::{protobuf, yaml};
use berth_api::{JsonExt, schema};

use super::*;

fn decoded(bytes: &[u8], api_version: &str, kind: &str) -> Value {
    let message = schema::of_kind(api_version, kind).unwrap();
    let mut object = protobuf::decode(bytes, message).unwrap();
    schema::conform(&mut object, message).unwrap();
    object
}

fn meta(form: &str, version: &str) -> String {
    format!("application/json;as={form};g=meta.k8s.io;v={version}")
}

/// The length-delimited fields of one protobuf message that have this number.
fn fields(mut message: &[u8], number: usize) -> Vec<&[u8]> {
    let varint = |input: &mut &[u8]| {
        let bytes = input.split_off(..=input.iter().position(|byte| *byte < 0x80).unwrap()).unwrap();
        bytes.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f))
    };
    let mut found = Vec::new();
    while !message.is_empty() {
        let (tag, length) = (varint(&mut message), varint(&mut message));
        let content = message.split_off(..length).unwrap();
        found.extend((tag >> 3 == number).then_some(content));
    }
    found
}

#[test]
fn an_object_is_the_same_in_every_encoding() {
    let cluster = Cluster::control_plane();
    let path = cluster.create(PODS, pod("web", spec(json!({}), json!({"schedulerName": "other"}))));
    let stored = cluster.get(&path);
    let binary = fetch(&cluster, &path, &[("Accept", &format!("application/json;q=0.5, {PROTOBUF}"))]);
    assert_eq!((header(&binary, "content-type"), &decoded(binary.body(), "v1", "Pod")), (PROTOBUF, &stored));
    let text = fetch(&cluster, &path, &[("Accept", "application/yaml")]);
    assert_eq!(yaml::documents(text.body()).unwrap(), [stored]);
    let list = fetch(&cluster, PODS, &[("Accept", "application/yaml")]);
    assert_eq!(yaml::documents(list.body()).unwrap()[0]["items"], cluster.get(PODS)["items"]);

    let missing = fetch(&cluster, &format!("{PODS}/missing"), &[("Accept", PROTOBUF)]);
    assert_eq!(decoded(missing.body(), "v1", "Status")["reason"], "NotFound");
    let scale = cluster.create(DEPLOYMENTS, workload("idle", 0, plain_spec())) + "/scale";
    let scale = fetch(&cluster, &scale, &[("Accept", PROTOBUF)]);
    assert_eq!(decoded(scale.body(), "autoscaling/v1", "Scale")["status"]["selector"], "app=idle");
}

#[test]
fn nothing_is_written_for_a_client_that_accepts_no_answer() {
    let cluster = Cluster::control_plane();
    let (code, _) = cluster.raw("POST", CONFIG_MAPS, &[("Accept", "text/html")], named("lost").to_string().as_bytes());
    assert_eq!((code, cluster.exists(&format!("{CONFIG_MAPS}/lost"))), (406, false));
}

#[test]
fn lists_and_watches_speak_protobuf() {
    let cluster = Cluster::control_plane();
    let selected = format!("{CONFIG_MAPS}?labelSelector=big");
    let watch = cluster.send("GET", &format!("{selected}&watch=1"), &[("Accept", PROTOBUF)], b"").unwrap();
    assert_eq!(header(&watch, "content-type"), format!("{PROTOBUF};stream=watch"));
    let mut stream = watch.into_body().into_reader();
    let mut bodies = Vec::new();
    for (name, size) in [("a", 1), ("b", 200_000), ("c", 200_000)] {
        let object = json!({"metadata": {"name": name, "labels": {"big": ""}}, "data": {"text": "x".repeat(size)}});
        let created = cluster.ok("POST", CONFIG_MAPS, &object);
        let mut length = [0; 4];
        stream.read_exact(&mut length).unwrap();
        let mut event = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut event).unwrap();
        let object = fields(fields(&event, 2)[0], 1)[0];
        assert_eq!((fields(&event, 1)[0], decoded(object, "v1", "ConfigMap")), (&b"ADDED"[..], created));
        bodies.push(fields(&object[4..], 2)[0].to_vec());
    }
    let list = fetch(&cluster, &selected, &[("Accept", PROTOBUF)]).into_body();
    assert_eq!(fields(fields(&list[4..], 1)[0], 2), [b"ConfigMapList"]);
    assert!(fields(fields(&list[4..], 2)[0], 2) == bodies);

    let accept = meta("PartialObjectMetadataList", "v1").replace("application/json", PROTOBUF);
    let list = fetch(&cluster, &selected, &[("Accept", &accept)]).into_body();
    let items = fields(fields(&list[4..], 2)[0], 2);
    assert_eq!((items.len(), fields(items[1], 1), fields(items[1], 2).len()), (3, fields(&bodies[1], 1), 0));
}

#[test]
fn metadata_and_tables_stand_in_for_objects() {
    let cluster = Cluster::control_plane();
    let path = cluster.create(CONFIG_MAPS, json!({"metadata": {"name": "a"}, "data": {"key": "value"}}));
    let ask = |path: &str, form, version| cluster.raw("GET", path, &[("Accept", &meta(form, version))], b"");
    let partial = json!({
        "kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": cluster.get(&path)["metadata"],
    });
    let only = format!("{CONFIG_MAPS}?fieldSelector=metadata.name=a");
    assert_eq!(ask(&path, "PartialObjectMetadata", "v1").1, partial);
    assert_eq!(ask(&only, "PartialObjectMetadataList", "v1").1["items"], json!([partial]));
    assert_eq!(ask(&format!("{only}&watch=1&timeoutSeconds=1"), "PartialObjectMetadata", "v1").1["object"], partial);
    assert_eq!(ask(&only, "PartialObjectMetadata", "v1").0, 406);

    let table = ask(&only, "Table", "v1beta1").1;
    let row = &table["rows"][0];
    assert_eq!([&table["apiVersion"], &row["object"]["apiVersion"]], ["meta.k8s.io/v1beta1"; 2]);
    assert_eq!((row["cells"][0].text(), ask(&path, "Table", "v2").0), ("a", 406));
}

#[test]
fn a_definition_travels_as_protobuf_and_its_objects_do_not() {
    let cluster = Cluster::control_plane();
    let message = schema::of_kind("apiextensions.k8s.io/v1", "CustomResourceDefinition").unwrap();
    let body = protobuf::encode(&widget_definition(), message);
    let (code, created) = cluster.raw("POST", DEFINITIONS, &[("Content-Type", PROTOBUF)], &body);
    assert_eq!((code, &created["spec"]["versions"]), (201, &widget_definition()["spec"]["versions"]));

    cluster.wait(WIDGETS, "is served", |list| list["kind"] == "WidgetPile");
    assert_eq!(fetch(&cluster, WIDGETS, &[("Accept", PROTOBUF)]).status(), 406);
    let fallback = fetch(&cluster, WIDGETS, &[("Accept", &format!("{PROTOBUF}, */*"))]);
    assert_eq!(header(&fallback, "content-type"), "application/json");
    assert_eq!(cluster.raw("POST", WIDGETS, &[("Content-Type", PROTOBUF)], &body).0, 415);
}
