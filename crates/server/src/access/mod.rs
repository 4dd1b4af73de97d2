//! Who is calling, and whether they may.

use std::sync::Arc;

use berth_api::{Reason, Status, User};
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::request::Request;
use crate::response::Response;
use crate::route::Target;
use crate::{Server, route};

/// What TLS has verified about a connection.
pub struct Peer(Option<Arc<User>>);

impl Peer {
    pub fn new(certificate: Option<&[u8]>) -> Self {
        let read = |der| {
            let (_, certificate) = X509Certificate::from_der(der).ok()?;
            let subject = certificate.subject();
            let groups =
                subject.iter_organization().filter_map(|group| group.as_str().ok()).map(str::to_owned).collect();
            Some(Arc::new(User {
                name: subject.iter_common_name().next()?.as_str().ok()?.into(),
                groups,
                ..User::default()
            }))
        };
        Self(certificate.and_then(read))
    }
}

/// Authenticates and authorizes a request, then routes it.
pub async fn guard(server: &Arc<Server>, peer: &Peer, mut request: Request) -> Result<Response, Status> {
    if !["/healthz", "/livez", "/readyz", "/version"].contains(&request.head.uri.path()) {
        request.user = peer.0.clone().ok_or_else(|| Reason::Unauthorized.because("Unauthorized"))?;
        let impersonates = request.head.headers.keys().any(|name| name.as_str().starts_with("impersonate-"));
        if !request.user.is_administrator() || impersonates {
            return Err(Reason::Forbidden.because(format!("user {:?} may not do this", request.user.name)));
        }
    }
    route::handle(server, request).await
}

/// Answers a review or a token request.
pub async fn answer(_server: &Server, target: Target, _request: Request) -> Result<Response, Status> {
    Err(Reason::MethodNotAllowed.because(format!("{} is not supported", target.kind.resource)))
}
