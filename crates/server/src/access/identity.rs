//! Authentication, by client certificate or by bearer token.

use std::net::IpAddr;
use std::sync::Arc;

use berth_api::{Reason, Status, Time, User};
use berth_registry::Registry;
use berth_registry::access::{ISSUER, split_bootstrap_token};
use hyper::header::AUTHORIZATION;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::pki::fingerprint;
use crate::request::Request;

/// The other end of a connection.
pub struct Peer {
    pub(super) address: Option<IpAddr>,
    /// The user that TLS has verified, and when their certificate expires.
    certified: Option<(Arc<User>, Time)>,
}

/// Whom a certificate names, and when it expires. The caller has verified it.
pub fn certified_user(der: &[u8]) -> Option<(Arc<User>, Time)> {
    let (_, certificate) = X509Certificate::from_der(der).ok()?;
    let (subject, id) = (certificate.subject(), format!("X509SHA256={}", fingerprint(der)));
    let user = User {
        name: subject.iter_common_name().last()?.as_str().ok().filter(|name| !name.is_empty())?.into(),
        uid: String::new(),
        groups: subject.iter_organization().filter_map(|group| Some(group.as_str().ok()?.into())).collect(),
        extra: [("authentication.kubernetes.io/credential-id".into(), vec![id])].into(),
    };
    Some((Arc::new(user.with_standing()), Time::default().plus_seconds(certificate.validity().not_after.timestamp())))
}

impl Peer {
    pub fn new(address: Option<IpAddr>, certificate: Option<&[u8]>) -> Self {
        Self { address, certified: certificate.and_then(certified_user) }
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
                match registry.authenticate(token, &[ISSUER]) {
                    Ok((user, _)) => Ok(Arc::new(user)),
                    // A person is waiting to hear why, and learns nothing without the token's secret.
                    Err(why) if split_bootstrap_token(token).is_some() => Err(Reason::Unauthorized.because(why)),
                    Err(why) => Err(refuse(&why)),
                }
            }
            (None, _) => Ok(Arc::new(User::anonymous())),
        }
    }
}
