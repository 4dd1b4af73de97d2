//! The certificate that makes extension servers believe the user named in a proxied request.
//!
//! It has an authority of its own, whose key is thrown away, so no signing request can ever yield another.

use berth_api::Time;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use time::{Duration, OffsetDateTime};

use crate::PkiError;

pub const NAME: &str = "front-proxy-client";
const VALID_DAYS: i64 = 3650;

pub struct ProxyIdentity {
    pub(super) authority_pem: String,
    pub(super) certificate: CertificateDer<'static>,
    pub(super) key: PrivateKeyDer<'static>,
}

impl ProxyIdentity {
    /// The certificate, its key and its authority's certificate, as one PEM text.
    pub fn generate(now: Time) -> Result<String, PkiError> {
        let params = |name: &str| {
            let mut params = CertificateParams::default();
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_before = OffsetDateTime::UNIX_EPOCH + Duration::milliseconds(now.millis()) - Duration::DAY;
            params.not_after = params.not_before + Duration::days(VALID_DAYS);
            params
        };
        let (mut authority, authority_key) = (params("berth-front-proxy-ca"), KeyPair::generate()?);
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority_pem = authority.self_signed(&authority_key)?.pem();
        let (mut client, key) = (params(NAME), KeyPair::generate()?);
        client.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(client.signed_by(&key, &Issuer::new(authority, authority_key))?.pem()
            + &key.serialize_pem()
            + &authority_pem)
    }

    pub fn from_pem(pem: &str) -> Result<Self, PkiError> {
        let (own, authority) = pem.split_at(pem.rfind("-----BEGIN CERTIFICATE").unwrap_or(0));
        Ok(Self {
            authority_pem: authority.into(),
            certificate: CertificateDer::from_pem_slice(own.as_bytes())?,
            key: PrivateKeyDer::from_pem_slice(own.as_bytes())?,
        })
    }
}
