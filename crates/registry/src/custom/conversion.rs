//! Converts custom resources between versions: by relabelling them, or through a webhook.

use berth_api::schema::{self, conform};
use berth_api::{JsonExt, Kind, Reason, Status};
use serde_json::{Value, json};

use super::client_config::review_version;
use super::resource::CustomResource;
use crate::Registry;
use crate::strategy::Strategy;
use crate::validate::{self, Field, Problems};

const TIMEOUT_SECONDS: u64 = 30;

pub(crate) async fn convert(registry: &Registry, mut objects: Vec<Value>, to: &Kind) -> Result<Vec<Value>, Status> {
    let mut others: Vec<_> =
        objects.iter_mut().filter(|object| object["apiVersion"] != to.api_version.as_str()).collect();
    let Some(resource) = CustomResource::of(to).filter(|_| !others.is_empty()) else { return Ok(objects) };
    if !resource.conversion_webhook.is_null() {
        let failed =
            |why| Reason::InternalError.because(format!("conversion webhook for {} failed: {why}", to.resource));
        through_webhook(registry, &resource.conversion_webhook, &mut others, to).await.map_err(failed)?;
    }
    for object in others {
        object.set("apiVersion", to.api_version.as_str());
        resource.prune(object);
    }
    Ok(objects)
}

async fn through_webhook(
    registry: &Registry,
    webhook: &Value,
    objects: &mut [&mut Value],
    to: &Kind,
) -> Result<(), String> {
    let uid = registry.new_uid();
    let review = json!({
        "apiVersion": format!("apiextensions.k8s.io/{}", review_version(&webhook["conversionReviewVersions"])),
        "kind": "ConversionReview",
        "request": {"uid": uid, "desiredAPIVersion": to.api_version, "objects": objects},
    });
    let mut response =
        registry.call_webhook(&webhook["clientConfig"], &review, TIMEOUT_SECONDS).await?.unset("response");
    if response["result"]["status"] != "Success" {
        return Err(response["result"]["message"].as_str().unwrap_or("response.result.status is not Success").into());
    }
    if review["apiVersion"] == "apiextensions.k8s.io/v1" && response["uid"] != uid {
        return Err(format!("expected response.uid={uid:?}, got {}", response["uid"]));
    }
    let converted = response.items_in("convertedObjects");
    if converted.len() != objects.len() {
        return Err(format!("it returned {} objects, not {}", converted.len(), objects.len()));
    }
    objects.iter_mut().zip(converted).try_for_each(|(object, converted)| adopt(object, converted.take(), to))
}

/// Of the metadata, a webhook may change only labels and annotations.
fn adopt(object: &mut Value, mut converted: Value, to: &Kind) -> Result<(), String> {
    conform(&mut converted, schema::custom()).map_err(|mismatch| mismatch.to_string())?;
    if converted["apiVersion"] != to.api_version.as_str() {
        return Err(format!("it returned apiVersion {}, not {}", converted["apiVersion"], to.api_version));
    }
    let fixed = ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid"];
    if let Some(path) = fixed.iter().find(|path| converted.pointer(path) != object.pointer(path)) {
        return Err(format!("it changed {path}"));
    }
    let mut problems = Problems::default();
    validate::labels_and_annotations(&Field::root(&converted).at("metadata"), &mut problems);
    if let Some(cause) = problems.causes.first() {
        return Err(format!("{}: {}", cause.field, cause.message));
    }
    let mut metadata = object.unset("metadata");
    for field in ["labels", "annotations"] {
        metadata.set(field, converted["metadata"].unset(field));
    }
    converted.set("metadata", metadata);
    *object = converted;
    Ok(())
}
