//! Authentication, by client certificate or by bearer token.

use std::net::IpAddr;
use std::sync::Arc;

use berth_api::{Reason, Status, Time, User};
use berth_registry::Registry;
use berth_registry::access::ISSUER;
use hyper::header::AUTHORIZATION;
use ring::digest::{SHA256, digest};
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::request::Request;

/// The other end of a connection.
pub struct Peer {
    pub(super) address: Option<IpAddr>,
    /// The user that TLS has verified, and when their certificate expires.
    certified: Option<(Arc<User>, Time)>,
}

impl Peer {
    pub fn new(address: Option<IpAddr>, certificate: Option<&[u8]>) -> Self {
        let read = |der| {
            let (_, certificate) = X509Certificate::from_der(der).ok()?;
            let subject = certificate.subject();
            let fingerprint: String = digest(&SHA256, der).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            let user = User {
                name: subject.iter_common_name().last()?.as_str().ok().filter(|name| !name.is_empty())?.into(),
                uid: String::new(),
                groups: subject.iter_organization().filter_map(|group| Some(group.as_str().ok()?.into())).collect(),
                extra: [(
                    "authentication.kubernetes.io/credential-id".into(),
                    vec![format!("X509SHA256={fingerprint}")],
                )]
                .into(),
            };
            Some((
                Arc::new(user.with_standing()),
                Time::default().plus_seconds(certificate.validity().not_after.timestamp()),
            ))
        };
        Self { address, certified: certificate.and_then(read) }
    }

    /// A request with no credentials is anonymous; one with bad credentials is refused.
    pub(super) fn user(&self, registry: &Registry, request: &Request) -> Result<Arc<User>, Status> {
        let refuse = |why: &str| {
            tracing::debug!("a request is not authenticated: {why}");
            Reason::Unauthorized.because("Unauthorized")
        };
        match (&self.certified, request.header(AUTHORIZATION).trim().split_once(' ')) {
            (Some((user, expiry)), _) if registry.clock().now() <= *expiry => Ok(user.clone()),
            (Some(_), _) => Err(refuse("the certificate has expired")),
            (None, Some((scheme, token))) if scheme.eq_ignore_ascii_case("bearer") => {
                registry.authenticate(token, &[ISSUER]).map(|(user, _)| Arc::new(user)).map_err(|why| refuse(&why))
            }
            (None, _) => Ok(Arc::new(User::anonymous())),
        }
    }
}
