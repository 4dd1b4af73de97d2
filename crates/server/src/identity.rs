//! Who is calling, and whether they may.

use berth_api::{Reason, Status};
use x509_parser::prelude::{FromDer, X509Certificate};

pub const ADMINISTRATORS: &str = "system:masters";

pub struct User {
    name: String,
    groups: Vec<String>,
}

impl User {
    /// Reads a certificate that TLS has already verified.
    pub fn of_certificate(der: &[u8]) -> Option<Self> {
        let (_, certificate) = X509Certificate::from_der(der).ok()?;
        let subject = certificate.subject();
        let groups = subject.iter_organization().filter_map(|group| group.as_str().ok()).map(str::to_owned).collect();
        Some(Self { name: subject.iter_common_name().next()?.as_str().ok()?.into(), groups })
    }
}

pub fn authorize(user: Option<&User>, impersonates: bool) -> Result<(), Status> {
    let user =
        user.ok_or_else(|| Reason::Unauthorized.because("Unauthorized: send a client certificate from this cluster"))?;
    if !user.groups.iter().any(|group| group == ADMINISTRATORS) {
        return Err(Reason::Forbidden.because(format!("user {:?} is not in the group {ADMINISTRATORS}", user.name)));
    }
    // Ignoring it would give the request more rights than it asked for.
    if impersonates {
        return Err(Reason::Forbidden.because("impersonation is not supported"));
    }
    Ok(())
}
