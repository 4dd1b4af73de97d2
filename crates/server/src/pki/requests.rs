//! CertificateSigningRequests: making one for a node, and the built-in signers.

use std::error::Error;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_api::{JsonExt, Time};
use berth_registry::access::node_user;
use rcgen::{
    CertificateParams, CustomExtension, ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, SerialNumber,
    SigningKey, SubjectPublicKeyInfo,
};
use ring::rand::SystemRandom;
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};
use x509_parser::asn1_rs::Any;
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::{
    FromDer, GeneralName, ParsedCriAttribute, ParsedExtension, X509Certificate, X509CertificationRequest, X509Name,
};

use super::{Authority, PkiError, certificate_pem, fingerprint, new_key, params_of};

pub(super) const BACKDATE: Duration = Duration::minutes(5);
const ALTERNATIVE_NAMES: [u64; 4] = [2, 5, 29, 17];
const SEQUENCE: u8 = 0x30;
const BIT_STRING: u8 = 0x03;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// A node's key, for which it asks a certificate.
pub struct Applicant(KeyPair);

impl Applicant {
    /// A new key, as PEM text.
    pub fn generate() -> Result<String, PkiError> {
        Ok(new_key()?.serialize_pem())
    }

    pub fn from_pem(pem: &str) -> Result<Self, PkiError> {
        Ok(Self(KeyPair::from_pem(pem)?))
    }

    /// Its name follows from the key and the node, so that asking again finds the first answer.
    pub fn request(&self, node: &str) -> Result<Value, PkiError> {
        let name = format!("node-csr-{}", &fingerprint(&[self.0.public_key_raw(), node.as_bytes()].concat())[..32]);
        let request = BASE64_STANDARD.encode(params_of(&node_user(node)).serialize_request(&self.0)?.pem()?);
        let (signer, usages) = ("kubernetes.io/kube-apiserver-client-kubelet", ["digital signature", "client auth"]);
        Ok(json!({"metadata": {"name": name}, "spec": {"request": request, "signerName": signer, "usages": usages}}))
    }

    /// The certificate in a request's status and then the key, as one PEM text.
    pub fn certified(&self, status: &Value) -> Option<String> {
        let certificate = BASE64_STANDARD.decode(status["certificate"].as_str()?).ok()?;
        Some(String::from_utf8(certificate).ok()? + &self.0.serialize_pem())
    }
}

impl Authority {
    /// Takes the request's subject, key and alternative names, and nothing else from it.
    pub(super) fn sign_request(&self, spec: &Value, now: Time) -> Outcome<String> {
        let (_, pem) = parse_x509_pem(&BASE64_STANDARD.decode(spec["request"].text())?)?;
        let (_, request) = X509CertificationRequest::from_der(&pem.contents)?;
        request.verify_signature()?;
        let info = &request.certification_request_info;
        let requested = info.iter_attributes().filter_map(|attribute| match attribute.parsed_attribute() {
            ParsedCriAttribute::ExtensionRequest(request) => Some(&request.extensions),
            _ => None,
        });
        let names = requested.flatten().find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::SubjectAlternativeName(names) => Some((&names.general_names[..], extension.value)),
            _ => None,
        });
        let signer = spec["signerName"].text();
        if signer != "kubernetes.io/kube-apiserver-client" {
            check_node(signer, &info.subject, names.unwrap_or_default().0)?;
        }

        let mut params = usages(signer, spec["usages"].items())?;
        let now = OffsetDateTime::from_unix_timestamp(now.millis() / 1000)?;
        let seconds = spec["expirationSeconds"].as_i64().unwrap_or(i64::MAX).min(self.lifetime_seconds);
        (params.not_before, params.not_after) = (now - BACKDATE, now + Duration::seconds(seconds));
        let serial: [u8; 16] = ring::rand::generate(&SystemRandom::new()).map_err(|_| "no random numbers")?.expose();
        params.serial_number = Some(SerialNumber::from_slice(&serial));
        (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
        params
            .custom_extensions
            .extend(names.map(|(_, der)| CustomExtension::from_oid_content(&ALTERNATIVE_NAMES, der.into())));
        let draft = params.signed_by(&SubjectPublicKeyInfo::from_der(info.subject_pki.raw)?, &self.issuer)?;
        Ok(BASE64_STANDARD.encode(certificate_pem(&self.with_subject(draft.der(), info.subject.as_raw())?)))
    }

    /// rcgen keeps one value for each attribute of a name, and a user can be in several groups. So the subject is put
    /// into the finished certificate as it was asked for, and the whole is signed again.
    fn with_subject(&self, certificate: &[u8], subject: &[u8]) -> Outcome<Vec<u8>> {
        let (rest, body) = Any::from_der(Any::from_der(certificate)?.1.data)?;
        let algorithm = der(SEQUENCE, &[Any::from_der(rest)?.1.data]);
        let (_, certificate) = X509Certificate::from_der(certificate)?;
        let placeholder = certificate.subject().as_raw();
        let start = body.data.windows(placeholder.len()).position(|bytes| bytes == placeholder).ok_or("no subject")?;
        let body = der(SEQUENCE, &[&body.data[..start], subject, &body.data[start + placeholder.len()..]]);
        let signature = der(BIT_STRING, &[&[0], &self.issuer.key().sign(&body)?]);
        Ok(der(SEQUENCE, &[&body, &algorithm, &signature]))
    }
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let length: Vec<_> = content.len().to_be_bytes().into_iter().skip_while(|byte| *byte == 0).collect();
    let head = if content.len() < 0x80 {
        vec![content.len() as u8]
    } else {
        [vec![0x80 | length.len() as u8], length].concat()
    };
    [vec![tag], head, content].concat()
}

fn usages(signer: &str, asked: &[Value]) -> Outcome<CertificateParams> {
    let (needed, purpose) = match signer {
        "kubernetes.io/kubelet-serving" => ("server auth", ExtendedKeyUsagePurpose::ServerAuth),
        _ => ("client auth", ExtendedKeyUsagePurpose::ClientAuth),
    };
    let mut params = CertificateParams::default();
    for usage in asked {
        match usage.text() {
            "digital signature" => params.key_usages.push(KeyUsagePurpose::DigitalSignature),
            "key encipherment" => params.key_usages.push(KeyUsagePurpose::KeyEncipherment),
            other if other == needed => params.extended_key_usages.push(purpose.clone()),
            other => return Err(format!("spec.usages: {signer} does not sign for {other:?}").into()),
        }
    }
    if params.extended_key_usages.is_empty() {
        return Err(format!("spec.usages must include {needed:?}").into());
    }
    Ok(params)
}

fn check_node(signer: &str, subject: &X509Name, names: &[GeneralName]) -> Result<(), &'static str> {
    let is_host = |name: &GeneralName| matches!(name, GeneralName::DNSName(_) | GeneralName::IPAddress(_));
    let common_names: Vec<_> = subject.iter_common_name().map(|name| name.as_str().unwrap_or_default()).collect();
    if !subject.iter_organization().map(|group| group.as_str().ok()).eq([Some("system:nodes")]) {
        Err("the subject's only organization must be system:nodes")
    } else if !matches!(common_names[..], [name] if name.starts_with("system:node:")) {
        Err("the subject's common name must begin with system:node:")
    } else if signer != "kubernetes.io/kubelet-serving" {
        names.is_empty().then_some(()).ok_or("a node's client certificate may have no alternative names")
    } else {
        (!names.is_empty() && names.iter().all(is_host))
            .then_some(())
            .ok_or("the alternative names must be DNS names or addresses, at least one")
    }
}
