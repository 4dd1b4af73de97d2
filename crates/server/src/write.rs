//! Turns requests into writes for the registry.

use berth_api::{Action, DeleteOptions, JsonExt, Patch, Reason, Status, Write, schema};
use berth_registry::{Options, UnknownFields};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::request::{Request, parse_json};
use crate::response::{self, Response};
use crate::route::Target;
use crate::{Server, list};

const DELETIONS_IN_FLIGHT: usize = 64;

pub async fn write(server: &Server, target: Target, mut request: Request) -> Result<Response, Status> {
    let options = options(&target, &request)?;
    let schema = target.kind.schema_of(target.subresource);
    let action = match request.head.method.as_str() {
        "POST" => Action::Create(object(&mut request, schema).await?),
        "PUT" => Action::Update(object(&mut request, schema).await?),
        "PATCH" => Action::Patch(patch(&mut request).await?),
        _ => Action::Delete(delete_options(&mut request).await?),
    };
    let write = Write { key: target.key, subresource: target.subresource, action };
    Ok(response::written(&server.registry.submit(write, options).await?))
}

pub async fn delete_collection(server: &Server, target: &Target, mut request: Request) -> Result<Response, Status> {
    let (options, asked) = (options(target, &request)?, delete_options(&mut request).await?);
    let page = server.registry.store().list(&list::query(target, &request)?);
    let writes: Vec<_> = page.items.iter().map(|object| Write::delete_with(object, asked.clone())).collect();
    let delete = async |write| match server.registry.submit(write, options.clone()).await {
        Err(status) if status.reason != Reason::NotFound => Err(status),
        _ => Ok(()),
    };
    stream::iter(writes).map(delete).buffer_unordered(DELETIONS_IN_FLIGHT).try_collect::<()>().await?;
    Ok(list::objects(&target.kind, &json!({"resourceVersion": page.revision.to_string()}), page.items))
}

fn options(target: &Target, request: &Request) -> Result<Options, Status> {
    let unsupported = |name: &str, allowed: &str| {
        Err(Reason::BadRequest.because(format!("{name} must be {allowed}, not {:?}", request.text(name))))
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
        _ => return unsupported("fieldValidation", "Ignore, Warn or Strict"),
    };
    let client = request.header(hyper::header::USER_AGENT).split('/').next().unwrap_or_default();
    let field_manager = request.parsed("fieldManager")?.unwrap_or_else(|| client.to_owned());
    Ok(Options { user: request.user.clone(), kind: Some(target.kind.clone()), field_manager, dry_run, unknown_fields })
}

async fn object(request: &mut Request, schema: &'static schema::Message) -> Result<Value, Status> {
    let body = Some(request.document(schema).await?).filter(Value::is_object);
    body.ok_or_else(|| Reason::BadRequest.because("the body must be an object"))
}

async fn patch(request: &mut Request) -> Result<Patch, Status> {
    let format = match request.content_type() {
        "application/json-patch+json" => Patch::Json,
        "application/merge-patch+json" => Patch::Merge,
        "application/strategic-merge-patch+json" => Patch::Strategic,
        other => {
            let message = format!("Content-Type is {other:?}; send a JSON, merge or strategic merge patch");
            return Err(Reason::UnsupportedMediaType.because(message));
        }
    };
    parse_json(&request.bytes().await?).map(format)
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
    let policy = options["propagationPolicy"].text().to_owned();
    serde_json::from_value(options)
        .map_err(|_| bad(format!("propagationPolicy must be Background, Foreground or Orphan, not {policy:?}")))
}
