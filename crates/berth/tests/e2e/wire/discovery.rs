//! Discovery and OpenAPI.

use berth_api::JsonExt;

use super::*;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

fn find<'a>(list: &'a Value, pointer: &str, wanted: &str) -> &'a Value {
    list.items().iter().find(|item| item.pointer(pointer).is_some_and(|it| it == wanted)).unwrap()
}

#[test]
fn both_forms_of_discovery_follow_definitions() {
    let cluster = Cluster::control_plane();
    let tag = header(&fetch(&cluster, "/apis", &[("Accept", AGGREGATED)]), "etag").to_owned();
    let again = || fetch(&cluster, "/apis", &[("Accept", AGGREGATED), ("If-None-Match", &tag)]);
    assert_eq!((again().status().as_u16(), again().headers().get("content-type")), (304, None));
    define_widgets(&cluster);
    assert_eq!(header(&again(), "content-type"), AGGREGATED);

    let groups = serde_json::from_slice::<Value>(again().body()).unwrap()["items"].take();
    let versions = find(&groups, "/metadata/name", "example.com")["versions"].items();
    assert_eq!(versions.iter().map(|it| it["version"].text()).collect::<Vec<_>>(), ["v1", "v1beta1"]);
    assert_eq!(versions[0]["resources"][0]["singularResource"], "gizmo");
    let deployments =
        find(&find(&groups, "/metadata/name", "apps")["versions"][0]["resources"], "/resource", "deployments");
    assert_eq!(find(&deployments["subresources"], "/subresource", "scale")["responseKind"]["group"], "autoscaling");

    assert_eq!(cluster.get("/apis/autoscaling")["preferredVersion"]["version"], "v2");
    assert_eq!(cluster.get("/apis/example.com/v1beta1")["resources"][1]["name"], "widgets/status");
    assert_eq!(
        find(&cluster.get("/apis/apps/v1")["resources"], "/name", "daemonsets")["storageVersionHash"],
        "dd7pWHUlMKQ="
    );
    assert!(cluster.get("/")["paths"].items().contains(&json!("/apis/example.com/v1")));
}

fn references(value: &Value) -> Vec<&str> {
    let inner = value.items().iter().chain(value.entries().map(|(_, inner)| inner)).flat_map(references);
    value["$ref"].as_str().into_iter().chain(inner).collect()
}

#[test]
fn every_openapi_document_is_complete() {
    let cluster = Cluster::control_plane();
    define_widgets(&cluster);
    let index = cluster.get("/openapi/v3");
    for url in index["paths"].entries().map(|(_, entry)| entry["serverRelativeURL"].text()).chain(["/openapi/v2"]) {
        let document = cluster.get(url);
        assert!(!references(&document).is_empty());
        for reference in references(&document) {
            assert!(document.pointer(&reference[1..]).is_some(), "{url} lacks {reference}");
        }
    }
    let definitions = cluster.get("/openapi/v2")["definitions"].take();
    let ports = &definitions["io.k8s.api.core.v1.Container"]["properties"]["ports"];
    assert_eq!(ports["x-kubernetes-list-map-keys"], json!(["containerPort", "protocol"]));
    assert_eq!(
        definitions["com.example.v1.Widget"]["properties"]["spec"]["properties"]["size"],
        json!({"maximum": 2.5})
    );
}

#[test]
fn an_openapi_hash_changes_with_its_document_alone() {
    let cluster = Cluster::control_plane();
    let definition = define_widgets(&cluster);
    let urls = || {
        ["apis/example.com/v1", "api/v1"]
            .map(|root| cluster.get("/openapi/v3")["paths"][root]["serverRelativeURL"].take())
    };
    let before = urls();
    let mut versions = widget_definition()["spec"]["versions"].take();
    versions[1]["schema"]["openAPIV3Schema"]["description"] = json!("Changed.");
    cluster.patch(&definition, json!({"spec": {"versions": versions}}));
    assert!(urls()[0] != before[0] && urls()[1] == before[1]);
    let redirected = cluster.get(before[0].text());
    assert_eq!(redirected["components"]["schemas"]["com.example.v1.Widget"]["description"], "Changed.");
}
