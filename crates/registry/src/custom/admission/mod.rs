//! Admission that users configure: webhooks and policies.

mod attempt;
mod authority;
mod matching;
mod policy;
pub mod policy_kinds;
mod webhook;
pub mod webhook_kinds;

use std::sync::Arc;

use berth_api::resource::{ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use berth_api::{JsonExt, Query, Revision, Status};
use berth_store::Store;
use parking_lot::RwLock;
use serde_json::Value;

use crate::admission::Operation;
use crate::call::Call;
use attempt::Attempt;
use policy::Policy;
use webhook::Webhook;

/// These are exempt, so that a broken configuration can always be mended.
const CONFIGURATION: [&str; 4] =
    [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS];

#[derive(Default)]
pub struct Cache(RwLock<Arc<Configured>>);

#[derive(Default)]
struct Configured {
    /// The last change to any of it.
    revision: Option<Revision>,
    mutating: Vec<Webhook>,
    validating: Vec<Webhook>,
    policies: Vec<Policy>,
}

impl Cache {
    fn current(&self, store: &Store) -> Arc<Configured> {
        let revision = CONFIGURATION.iter().map(|resource| store.revision_of(resource)).max();
        let known = self.0.read().clone();
        if known.revision == revision {
            return known;
        }
        let all = |resource| store.list(&Query::all(resource)).items.iter().map(|it| it.value()).collect::<Vec<_>>();
        let webhooks = |resource| all(resource).iter().flat_map(|it| it["webhooks"].items()).map(Webhook::of).collect();
        let bindings = all(ADMISSION_POLICY_BINDINGS);
        let fresh = Arc::new(Configured {
            revision,
            mutating: webhooks(MUTATING_WEBHOOKS),
            validating: webhooks(VALIDATING_WEBHOOKS),
            policies: all(ADMISSION_POLICIES).iter().map(|policy| Policy::of(policy, &bindings)).collect(),
        });
        *self.0.write() = fresh.clone();
        fresh
    }
}

fn configured_for(call: &Call) -> Option<Arc<Configured>> {
    let is_exempt = CONFIGURATION.contains(&call.kind.resource.as_str());
    (!is_exempt).then(|| call.registry.extensions.admission.current(&call.registry.store))
}

/// Returns whether a webhook changed the object.
pub(crate) async fn mutate(
    call: &mut Call<'_>,
    operation: Operation,
    object: &mut Value,
    old: Option<&Value>,
) -> Result<bool, Status> {
    if operation == Operation::Create && call.kind.custom.as_ref().is_some_and(|it| it.definition.is_deleting()) {
        return Err(Status::forbidden(&call.key, "create not allowed while custom resource definition is terminating"));
    }
    let Some(configured) = configured_for(call).filter(|it| !it.mutating.is_empty()) else { return Ok(false) };
    // Boxed, so that writes which need none of this do not carry its state.
    Box::pin(webhook::mutate(&configured.mutating, call, operation, object, old)).await
}

pub(crate) async fn approve(
    call: &mut Call<'_>,
    operation: Operation,
    object: &Value,
    old: Option<&Value>,
) -> Result<(), Status> {
    let Some(configured) = configured_for(call) else { return authority::check_reach(call, object, old) };
    if configured.policies.is_empty() && configured.validating.is_empty() {
        return Ok(());
    }
    let attempt = Attempt::new(call, operation, object, old);
    let mut warnings = Box::pin(policy::enforce(&configured.policies, &attempt)).await?;
    warnings.extend(Box::pin(webhook::validate(&configured.validating, &attempt)).await?);
    call.warnings.extend(warnings);
    Ok(())
}
