//! Turns requests into writes for the registry.

use berth_api::codec::yaml;
use berth_api::schema::{self, Message};
use berth_api::{Action, Cause, DeleteOptions, JsonExt, Patch, Reason, Reply, Status, Write};
use berth_registry::{Options, UnknownFields};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::encoding::Format;
use crate::request::{Request, parse_json};
use crate::response::{self, Response};
use crate::route::Target;
use crate::{Server, list};

const DELETIONS_IN_FLIGHT: usize = 64;
const MAX_MANAGER_BYTES: usize = 128;
const APPLY: &str = "application/apply-patch+yaml";

pub async fn write(server: &Server, target: Target, mut request: Request) -> Result<Response, Status> {
    let mut options = options(&target, &request)?;
    let (schema, repeats) = (target.kind.schema_of(target.subresource), &mut options.repeated_fields);
    let action = match request.head.method.as_str() {
        "POST" => Action::Create(object(&mut request, schema, repeats).await?),
        "PUT" => Action::Update(named(object(&mut request, schema, repeats).await?)?),
        "PATCH" => patch(&mut request, schema, repeats).await?,
        _ => Action::Delete(delete_options(&mut request).await?),
    };
    let is_old_cascade = matches!(&action, Action::Delete(asked) if asked.orphan_dependents == Some(false));
    let write = Write { key: target.key, subresource: target.subresource, action };
    let written = server.registry.submit(write, options).await?;
    // Only clients that ask in this old way are told by the code that the object is still there.
    let lingers = is_old_cascade && matches!(&written.reply, Reply::Object(it) if !it.finalizers.is_empty());
    let response = response::written(&written);
    Ok(if lingers { response::with_code(hyper::StatusCode::ACCEPTED, response) } else { response })
}

/// The top-level `bindings`, an older path to a pod's `binding`.
pub async fn bind(server: &Server, target: &Target, mut request: Request) -> Result<Response, Status> {
    let mut options = Options { kind: None, ..options(target, &request)? };
    let binding = named(object(&mut request, target.kind.schema, &mut options.repeated_fields).await?)?;
    let pod = target.key.sibling(berth_api::resource::PODS, binding["metadata"]["name"].text());
    Ok(response::written(&server.registry.submit(Write::create(pod, binding).through("binding"), options).await?))
}

pub async fn delete_collection(
    server: &Server,
    target: &Target,
    mut request: Request,
    format: Format,
) -> Result<Response, Status> {
    let (options, asked) = (options(target, &request)?, delete_options(&mut request).await?);
    let page = list::selected(server, target, &request).await?;
    let writes: Vec<_> = page.items.iter().map(|object| Write::delete_with(object, asked.clone())).collect();
    let delete = async |write| match server.registry.submit(write, options.clone()).await {
        Err(status) if status.reason != Reason::NotFound => Err(status),
        _ => Ok(()),
    };
    stream::iter(writes).map(delete).buffer_unordered(DELETIONS_IN_FLIGHT).try_collect::<()>().await?;
    let metadata = json!({"resourceVersion": page.revision.to_string()});
    Ok(list::answer(server, target, &request, format, metadata, page.items).await)
}

fn options(target: &Target, request: &Request) -> Result<Options, Status> {
    let unsupported = |name: &str, allowed: &str| {
        let problem = format!("Unsupported value: {:?}: supported values: {allowed}", request.text(name));
        Err(invalid_option(request, name, "FieldValueNotSupported", problem))
    };
    let dry_run = match request.text("dryRun") {
        "" => false,
        "All" => true,
        _ => return unsupported("dryRun", "All"),
    };
    let unknown_fields = match request.text("fieldValidation") {
        "" | "Warn" => UnknownFields::Warn,
        "Strict" => UnknownFields::Refuse,
        "Ignore" => UnknownFields::Ignore,
        _ => return unsupported("fieldValidation", "Ignore, Warn, Strict"),
    };
    let (user, kind, field_manager) = (request.user.clone(), Some(target.kind.clone()), field_manager(request)?);
    Ok(Options { user, kind, field_manager, dry_run, unknown_fields, ..Options::default() })
}

fn field_manager(request: &Request) -> Result<String, Status> {
    let invalid = |reason, problem: String| Err(invalid_option(request, "fieldManager", reason, problem));
    match request.text("fieldManager") {
        "" if request.content_type() == APPLY => {
            invalid("FieldValueRequired", "Required value: is required for apply patch".into())
        }
        "" => {
            let client = request.header(hyper::header::USER_AGENT).split('/').next().unwrap_or_default();
            Ok(client.chars().filter(|c| !c.is_control()).take(MAX_MANAGER_BYTES).collect())
        }
        name if name.len() > MAX_MANAGER_BYTES => {
            invalid("FieldValueTooLong", format!("Too long: may not be more than {MAX_MANAGER_BYTES} bytes"))
        }
        name if name.contains(char::is_control) => {
            invalid("FieldValueInvalid", format!("Invalid value: {name:?}: must have only printable characters"))
        }
        name => Ok(name.into()),
    }
}

fn invalid_option(request: &Request, name: &str, reason: &'static str, message: String) -> Status {
    let verb = match request.head.method.as_str() {
        "POST" => "Create",
        "PUT" => "Update",
        "PATCH" => "Patch",
        _ => "Delete",
    };
    let status = Reason::Invalid.because(format!("{verb}Options is invalid: {name}: {message}"));
    status.with_cause(Cause { reason, field: name.into(), message })
}

/// Adds to `repeats` a complaint for each field that the body gives twice.
async fn object(request: &mut Request, schema: &'static Message, repeats: &mut Vec<String>) -> Result<Value, Status> {
    let body;
    (body, *repeats) = match request.content_type() {
        "" | "application/json" => json_body(request).await?,
        "application/yaml" | APPLY => {
            yaml::body(&request.bytes().await?).map_err(|problem| Reason::BadRequest.because(problem))?
        }
        _ => (request.document(schema).await?, Vec::new()),
    };
    Some(body).filter(Value::is_object).ok_or_else(|| Reason::BadRequest.because("the body must be an object"))
}

async fn json_body(request: &mut Request) -> Result<(Value, Vec<String>), Status> {
    let bytes = request.bytes().await?;
    Ok((parse_json(&bytes)?, schema::repeated_fields(&bytes)))
}

fn named(object: Value) -> Result<Value, Status> {
    let object = Some(object).filter(|object| !object["metadata"]["name"].text().is_empty());
    object.ok_or_else(|| Reason::BadRequest.because("metadata.name must be the name in the path"))
}

async fn patch(request: &mut Request, schema: &'static Message, repeats: &mut Vec<String>) -> Result<Action, Status> {
    let format = match request.content_type() {
        APPLY => {
            return Ok(Action::Apply { force: request.flag("force"), object: object(request, schema, repeats).await? });
        }
        "application/json-patch+json" => Patch::Json,
        "application/merge-patch+json" => Patch::Merge,
        "application/strategic-merge-patch+json" => Patch::Strategic,
        other => {
            let message = format!("Content-Type is {other:?}; send a JSON, merge, strategic merge or apply patch");
            return Err(Reason::UnsupportedMediaType.because(message));
        }
    };
    if !request.text("force").is_empty() {
        let problem = "Forbidden: may not be specified for non-apply patch".into();
        return Err(invalid_option(request, "force", "FieldValueForbidden", problem));
    }
    let patch;
    (patch, *repeats) = json_body(request).await?;
    Ok(Action::Patch(format(patch)))
}

/// From the body or, without one, from the parameters.
async fn delete_options(request: &mut Request) -> Result<DeleteOptions, Status> {
    let bad = |problem: String| Reason::BadRequest.because(format!("the delete options: {problem}"));
    let schema = schema::named("apimachinery.pkg.apis.meta.v1.DeleteOptions").ok_or_else(|| bad("no schema".into()))?;
    let mut options = request.document(schema).await?;
    if options.is_null() {
        options = json!({
            "gracePeriodSeconds": request.parsed::<i64>("gracePeriodSeconds")?,
            "orphanDependents": request.parsed::<bool>("orphanDependents")?,
            "propagationPolicy": request.parsed::<String>("propagationPolicy")?,
        });
    }
    schema::conform(&mut options, schema).map_err(|mismatch| bad(mismatch.to_string()))?;
    let unsupported = |name: &str, value: &Value, allowed: &str| {
        let problem = format!("Unsupported value: {value}: supported values: {allowed}");
        invalid_option(request, name, "FieldValueNotSupported", problem)
    };
    if let Some(stage) = options["dryRun"].items().iter().find(|stage| *stage != "All") {
        return Err(unsupported("dryRun", stage, "All"));
    }
    serde_json::from_value(options.clone())
        .map_err(|_| unsupported("propagationPolicy", &options["propagationPolicy"], "Foreground, Background, Orphan"))
}
