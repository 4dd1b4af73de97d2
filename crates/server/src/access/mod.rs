//! Who is calling, and whether they may.

mod audit;
mod identity;
mod impersonation;
mod intent;

use std::sync::Arc;

use berth_api::Status;
use berth_registry::access::{Act, ISSUER};
use hyper::header::AUTHORIZATION;
use serde_json::json;

use crate::request::Request;
use crate::response::{self, Response};
use crate::{Server, route};
use audit::Entry;
pub use audit::open_audit_log;
pub use identity::{Peer, certified_user};
use intent::Intent;

const KEYS_PATH: &str = "/openid/v1/jwks";

/// Authenticates and authorizes a request, routes it, and records how it went.
pub async fn guard(server: &Arc<Server>, peer: &Peer, mut request: Request) -> Result<Response, Status> {
    let (registry, intent) = (&server.registry, Intent::of(&server.registry.kinds(), &request));
    let act = intent.act();
    let mut entry = Entry::new(registry, peer, &request, act);
    let outcome = async {
        let caller = entry.caller.insert(peer.user(registry, &request)?);
        entry.impersonated = impersonation::assume(registry, caller, &request.head.headers)?.map(Arc::new);
        request.user = entry.impersonated.as_ref().unwrap_or(caller).clone();
        registry.authorize(&request.user, &act)?;
        entry.is_allowed = true;
        // Credentials go no further, and so never to an aggregated server.
        request.head.headers.remove(AUTHORIZATION);
        impersonation::strip(&mut request.head.headers);
        match issuer_document(server, &act) {
            Some(document) => Ok(document),
            None => route::handle(server, request).await,
        }
    }
    .await;
    entry.code =
        Some(outcome.as_ref().map_or_else(|status| status.reason.code(), |response| response.status().as_u16()));
    outcome
}

/// What others need to check this cluster's tokens themselves.
fn issuer_document(server: &Server, act: &Act) -> Option<Response> {
    match act.path.filter(|_| act.verb == "get")? {
        "/.well-known/openid-configuration" => Some(response::json(&json!({
            "issuer": ISSUER, "jwks_uri": format!("{ISSUER}{KEYS_PATH}"), "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"], "id_token_signing_alg_values_supported": ["ES256"],
        }))),
        KEYS_PATH => {
            Some(response::whole("application/jwk-set+json", server.registry.signer()?.public_keys().to_string()))
        }
        _ => None,
    }
}
