//! Calling admission webhooks.

use std::sync::Arc;

use base64::Engine;
use berth_api::{JsonExt, Kind, Patch, Reason, Status};
use serde_json::{Value, json};

use super::attempt::{Attempt, expose};
use super::matching::{Conditions, Matcher};
use crate::admission::Operation;
use crate::call::{Call, SERVER_METADATA, normalize};
use crate::custom::cel::Scope;
use crate::custom::client_config::review_version;

/// The codes that a refusal keeps. Any other becomes 400.
const REFUSALS: [Reason; 11] = [
    Reason::Unauthorized,
    Reason::Forbidden,
    Reason::NotFound,
    Reason::MethodNotAllowed,
    Reason::NotAcceptable,
    Reason::Conflict,
    Reason::RequestEntityTooLarge,
    Reason::Invalid,
    Reason::TooManyRequests,
    Reason::InternalError,
    Reason::ServiceUnavailable,
];

pub struct Webhook {
    source: Value,
    matcher: Matcher,
    conditions: Conditions,
}

/// A webhook's answer to a write that it allows.
struct Consent {
    kind: Arc<Kind>,
    /// The object as it was shown.
    object: Value,
    patch: Value,
    warnings: Vec<String>,
}

/// Returns whether the object changed. A webhook that asks for it is called once more if a later one changed it.
pub async fn mutate(
    webhooks: &[Webhook],
    call: &mut Call<'_>,
    operation: Operation,
    object: &mut Value,
    old: Option<&Value>,
) -> Result<bool, Status> {
    let (mut changes, mut seen_after) = (0, vec![None; webhooks.len()]);
    for (turn, webhook) in webhooks.iter().chain(webhooks).enumerate() {
        let index = turn % webhooks.len();
        let is_stale = seen_after[index].is_some_and(|seen| seen < changes);
        if turn >= webhooks.len() && !(is_stale && webhook.source["reinvocationPolicy"] == "IfNeeded") {
            continue;
        }
        let Some(mut consent) = webhook.ask(&Attempt::new(call, operation, object, old)).await? else { continue };
        call.warnings.append(&mut consent.warnings);
        if !consent.patch.items().is_empty() {
            let unusable = |why: Status| {
                internal(format!(
                    "admission webhook {} returned a patch that cannot be used: {why}",
                    webhook.source["name"]
                ))
            };
            let new = patched(call, consent, object, old).await.map_err(unusable)?;
            changes += usize::from(new != *object);
            *object = new;
        }
        seen_after[index] = Some(changes);
    }
    Ok(changes > 0)
}

/// The patched object goes through the same checks as a client's, and can change no more than a client could.
async fn patched(call: &mut Call<'_>, consent: Consent, before: &Value, old: Option<&Value>) -> Result<Value, Status> {
    let Consent { kind, object: mut new, patch, .. } = consent;
    if before.is_null() {
        return Err(Reason::BadRequest.because("a deletion has no object to change"));
    }
    let (schema, (api_version, body)) = (kind.schema_of(call.subresource), kind.body_of(call.subresource));
    Patch::Json(patch).apply(&mut new, schema)?;
    if Kind::is_connection(call.subresource) {
        return Ok(new);
    }
    normalize(&mut new, schema)?;
    new.set("apiVersion", api_version);
    new.set("kind", body);
    if body == kind.kind && kind.api_version != call.kind.api_version {
        new = call.registry.convert(vec![new], &call.kind).await?.pop().unwrap_or_default();
    }
    let is_new = old.is_none() && call.subresource.is_empty();
    if let Some(old) = old {
        new = call.allowed_part(new, old);
    }
    for field in SERVER_METADATA.iter().chain(&["namespace", "managedFields"]).chain((!is_new).then_some(&"name")) {
        new["metadata"].set(field, before["metadata"][field].clone());
    }
    if is_new {
        call.key.name = new["metadata"]["name"].text().into();
    }
    if is_new || old.is_some() {
        call.strategy.default(&mut new);
    }
    Ok(new)
}

/// Asks all of them at once, and returns their warnings.
pub async fn validate(webhooks: &[Webhook], attempt: &Attempt<'_>) -> Result<Vec<String>, Status> {
    let answers = futures_util::future::join_all(webhooks.iter().map(|webhook| webhook.ask(attempt))).await;
    let consents = answers.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(consents.into_iter().flatten().flat_map(|consent| consent.warnings).collect())
}

fn internal(message: String) -> Status {
    Reason::InternalError.because(format!("Internal error occurred: {message}"))
}

impl Webhook {
    pub fn of(source: &Value) -> Self {
        Self {
            source: source.clone(),
            matcher: Matcher::of(source, source["rules"].clone()),
            conditions: Conditions::of(source),
        }
    }

    /// `None` if the write is not this webhook's concern, or if its failure is to be ignored.
    async fn ask(&self, attempt: &Attempt<'_>) -> Result<Option<Consent>, Status> {
        let Some(kind) = self.matcher.find(attempt) else { return Ok(None) };
        let (name, may_fail) = (&self.source["name"], self.source["failurePolicy"] == "Ignore");
        let mut request = attempt.request(&kind).await?;
        match self.conditions_hold(attempt, &request) {
            Ok(true) => {}
            Err(why) if !may_fail => return Err(Status::forbidden(&attempt.call.key, why)),
            _ => return Ok(None),
        }
        request.set("uid", attempt.call.registry.new_uid());
        let version = format!("admission.k8s.io/{}", review_version(&self.source["admissionReviewVersions"]));
        let mut review = json!({"apiVersion": version, "kind": "AdmissionReview"});
        review.set("request", request);
        let seconds = self.source["timeoutSeconds"].as_u64().unwrap_or(10);
        let answer = attempt.call.registry.call_webhook(&self.source["clientConfig"], &review, seconds).await;
        match answer.and_then(|answer| response_to(&review, answer)) {
            Ok((response, patch)) if response["allowed"].flag() => {
                let warnings = response["warnings"].items().iter().map(|warning| warning.text().into()).collect();
                Ok(Some(Consent { kind, object: review["request"].unset("object"), patch, warnings }))
            }
            Ok((response, _)) => Err(refusal(name, &response["status"])),
            Err(why) if may_fail => {
                tracing::warn!("failed calling webhook {name}, which is set to be ignored: {why}");
                Ok(None)
            }
            Err(why) => Err(internal(format!("failed calling webhook {name}: {why}"))),
        }
    }

    fn conditions_hold(&self, attempt: &Attempt, request: &Value) -> Result<bool, String> {
        if self.conditions.is_empty() {
            return Ok(true);
        }
        let authorize = |check: &_| attempt.allows(check);
        let mut scope = Scope::new(&authorize);
        expose(request, &mut scope);
        self.conditions.hold(&mut scope)
    }
}

/// The response, and its patch decoded.
fn response_to(review: &Value, mut answer: Value) -> Result<(Value, Value), String> {
    let response = Some(answer.unset("response")).filter(Value::is_object).ok_or("webhook response was absent")?;
    let echoes = [
        ("response.uid", &response["uid"], &review["request"]["uid"]),
        ("apiVersion", &answer["apiVersion"], &review["apiVersion"]),
        ("kind", &answer["kind"], &review["kind"]),
    ];
    let is_strict = review["apiVersion"] == "admission.k8s.io/v1";
    if let Some((field, given, expected)) = echoes.iter().find(|(_, given, expected)| is_strict && given != expected) {
        return Err(format!("received invalid webhook response: expected {field}={expected}, got {given}"));
    }
    let patch = match base64::prelude::BASE64_STANDARD.decode(response["patch"].text()) {
        Ok(bytes) if bytes.is_empty() => Some(Value::Null),
        _ if is_strict && response["patchType"] != "JSONPatch" => {
            return Err("response.patchType must be JSONPatch".into());
        }
        bytes => {
            bytes.ok().and_then(|bytes| serde_json::from_slice::<Option<Vec<Value>>>(&bytes).ok()).map(Value::from)
        }
    };
    Ok((response, patch.ok_or("response.patch is not a JSON patch in base64")?))
}

fn refusal(name: &Value, status: &Value) -> Status {
    let reason = REFUSALS.into_iter().find(|reason| status["code"] == reason.code()).unwrap_or(Reason::BadRequest);
    reason.because(match [status["message"].text(), status["reason"].text()].iter().find(|text| !text.is_empty()) {
        Some(why) => format!("admission webhook {name} denied the request: {why}"),
        None => format!("admission webhook {name} denied the request without explanation"),
    })
}
