//! CertificateSigningRequests: their strategy, and who may approve and sign them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_api::{ADMINISTRATORS, JsonExt, Status, Time, check_subdomain, find_condition};
use serde_json::Value;
use x509_parser::pem::{Pem, parse_x509_pem};
use x509_parser::prelude::{FromDer, X509CertificationRequest};

use super::Act;
use super::roles::check_path_segment;
use crate::call::Call;
use crate::strategy::Strategy;
use crate::table::{Column, age};
use crate::validate::{Field, Problems};

const VERDICTS: [&str; 2] = ["Approved", "Denied"];
/// Conditions of these types are always true, and never go away.
const FINAL: [&str; 3] = ["Approved", "Denied", "Failed"];
const USAGES: &str = "any,cert sign,client auth,code signing,content commitment,crl sign,data encipherment,\
    decipher only,digital signature,email protection,encipher only,ipsec end system,ipsec tunnel,ipsec user,\
    key agreement,key encipherment,microsoft sgc,netscape sgc,ocsp signing,s/mime,server auth,signing,timestamping";

pub struct SigningRequest;

impl Strategy for SigningRequest {
    fn prepare(&self, request: &mut Value, old: Option<&Value>, now: Time) {
        let Some(old) = old else { return };
        request.set("spec", old["spec"].clone());
        for condition in request["status"].items_in("conditions") {
            let before = find_condition(&old["status"], condition["type"].text());
            if before["status"] == condition["status"] {
                condition.or_set("lastTransitionTime", before["lastTransitionTime"].clone());
            }
            condition.or_set("lastTransitionTime", now);
            condition.or_set("lastUpdateTime", now);
        }
    }

    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        check_path_segment(name)
    }

    fn validate(&self, request: &Field, problems: &mut Problems) {
        let spec = request.at("spec");
        if groups_asked(&spec).is_none() {
            problems.invalid(&spec.at("request"), "must be a PEM block of type CERTIFICATE REQUEST");
        }
        if spec["usages"].items().is_empty() {
            problems.missing(&spec.at("usages"), "");
        }
        let known: Vec<_> = USAGES.split(',').collect();
        spec.each("usages").for_each(|usage| problems.one_of(&usage, &known));
        problems.unique(spec.each("usages"));
        problems.required_text(&spec.at("signerName"), check_signer_name);
        problems.within(&spec.at("expirationSeconds"), 600..=i64::MAX);
    }

    fn validate_status(&self, request: &Field, old: &Value, problems: &mut Problems) {
        validate_conditions(request, old, problems);
        for verdict in VERDICTS.iter().filter(|verdict| !has(old, verdict) && has(request, verdict)) {
            problems.forbidden(
                &request.at("status.conditions"),
                format_args!("only the approval subresource adds {verdict:?}"),
            );
        }
        let (certificate, before) = (request.at("status.certificate"), &old["status"]["certificate"]);
        if *certificate != *before && !before.is_null() {
            problems.forbidden(&certificate, "updates may not modify existing certificate content");
        } else if !certificate.is_null() && !is_certificate_chain(certificate.text()) {
            problems.invalid(&certificate, "must be PEM blocks of type CERTIFICATE");
        }
    }

    fn with_part(&self, _approval: &str, body: &Value, old: &Value) -> Value {
        let mut new = old.clone();
        new.set("metadata", body["metadata"].clone());
        new["status"].set("conditions", body["status"]["conditions"].clone());
        new
    }

    fn validate_part(&self, _approval: &str, request: &Field, old: &Value, problems: &mut Problems) {
        validate_conditions(request, old, problems);
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::AGE,
                Column::new("SignerName", |request, _| request["spec"]["signerName"].text().into()),
                Column::new("Requestor", |request, _| request["spec"]["username"].text().into()),
                Column::new("RequestedDuration", |request, _| {
                    let end = request["spec"]["expirationSeconds"].as_i64().map(|it| Time::default().plus_seconds(it));
                    end.map_or("<none>".into(), |end| age(&Time::default().into(), end).into())
                }),
                Column::new("Condition", |request, _| {
                    let verdict = VERDICTS.into_iter().find(|verdict| has(request, verdict)).unwrap_or("Pending");
                    let failed = if has(request, "Failed") { ",Failed" } else { "" };
                    let issued = if request["status"]["certificate"].is_null() { "" } else { ",Issued" };
                    format!("{verdict}{failed}{issued}").into()
                }),
            ]
        }
    }
}

fn has(request: &Value, condition: &str) -> bool {
    !find_condition(&request["status"], condition).is_null()
}

fn validate_conditions(request: &Field, old: &Value, problems: &mut Problems) {
    for condition in request.each("status.conditions") {
        problems.required(&condition.at("type"));
        let is_final = FINAL.contains(&condition["type"].text());
        if problems.required(&condition.at("status")) {
            problems.one_of(&condition.at("status"), if is_final { &["True"] } else { &["False", "True", "Unknown"] });
        }
    }
    problems.unique(request.each("status.conditions").map(|condition| condition.at("type")));
    let conditions = request.at("status.conditions");
    if VERDICTS.iter().all(|verdict| has(request, verdict)) {
        problems.invalid(&conditions, "Approved and Denied conditions are mutually exclusive");
    }
    for kind in FINAL.iter().filter(|kind| has(old, kind) && !has(request, kind)) {
        problems.forbidden(&conditions, format_args!("updates may not remove a condition of type {kind:?}"));
    }
}

fn check_signer_name(name: &str) -> Result<(), &'static str> {
    let is_valid = |(domain, path): (&str, &str)| {
        domain.contains('.') && check_subdomain(domain).is_ok() && path.split('.').all(|it| check_subdomain(it).is_ok())
    };
    match name {
        "kubernetes.io/legacy-unknown" => Err("the legacy signerName is not allowed via this API version"),
        _ if name.split_once('/').is_some_and(is_valid) => Ok(()),
        _ => Err("must be a fully qualified domain and path of the form 'example.com/signer-name'"),
    }
}

/// The organizations in the request's subject, or `None` if it cannot be read.
fn groups_asked(spec: &Value) -> Option<Vec<String>> {
    let (_, pem) = parse_x509_pem(&BASE64_STANDARD.decode(spec["request"].text()).ok()?).ok()?;
    let (_, request) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let groups = request.certification_request_info.subject.iter_organization();
    Some(groups.filter_map(|group| Some(group.as_str().ok()?.into())).collect())
}

fn is_certificate_chain(encoded: &str) -> bool {
    let text = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let mut blocks = Pem::iter_from_buffer(&text).peekable();
    blocks.peek().is_some()
        && blocks.all(|pem| pem.is_ok_and(|pem| pem.label == "CERTIFICATE" && pem.parse_x509().is_ok()))
}

pub fn record_requester(call: &Call, request: &mut Value) {
    let requester = call.options.user.info();
    for field in ["username", "uid", "groups", "extra"] {
        request["spec"].set(field, requester[field].clone());
    }
}

pub fn check_signing_request(call: &Call, request: &Value, old: Option<&Value>) -> Result<(), Status> {
    let signer = request["spec"]["signerName"].text();
    let refuse = |why: String| Err(Status::forbidden(&call.key, why));
    let verb = match (call.subresource, old) {
        ("approval", _) => "approve",
        ("status", Some(old)) if request["status"] != old["status"] => "sign",
        (_, None)
            if signer == "kubernetes.io/kube-apiserver-client"
                && groups_asked(&request["spec"]).unwrap_or_default().iter().any(|group| group == ADMINISTRATORS) =>
        {
            return refuse(format!("use of {signer} signer with {ADMINISTRATORS} group is not allowed"));
        }
        _ => return Ok(()),
    };
    let whole_domain = format!("{}/*", signer.split('/').next().unwrap_or_default());
    let act = |name| Act { verb, group: "certificates.k8s.io", resource: "signers", name, ..Act::default() };
    if [signer, &whole_domain].into_iter().any(|name| call.registry.permits(&call.options.user, &act(name))) {
        return Ok(());
    }
    refuse(format!("user not permitted to {verb} requests with signerName {signer:?}"))
}
