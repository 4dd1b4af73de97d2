//! Service-account tokens: issuing them, and finding out whose one is.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_api::resource::{NODES, PODS, SECRETS, SERVICE_ACCOUNTS};
use berth_api::{JsonExt, Key, Reason, Status, User, Written};
use serde_json::{Value, json};

use super::split_bootstrap_token;
use crate::Registry;
use crate::admission::Operation;
use crate::call::Call;
use crate::validate::{Field, Problems};

/// Also the audience of a token that is meant for the API itself.
pub const ISSUER: &str = "https://kubernetes.default.svc.cluster.local";
/// A token outlives the grace period of its object by this, and may be this early.
const LEEWAY_SECONDS: i64 = 60;
/// What pods ask for by default. Many clients never read their token again, so one of this length holds for a year.
const MOUNTED_SECONDS: i64 = 3607;
const YEAR_SECONDS: i64 = 365 * 24 * 60 * 60;
const EXTRA_PREFIX: &str = "authentication.kubernetes.io/";

impl Call<'_> {
    pub async fn issue_token(&mut self, mut request: Value) -> Result<Written, Status> {
        self.accept(&mut request)?;
        let account = self.current().await?;
        self.check_uid(&account, request["metadata"]["uid"].text())?;
        request["spec"].or_set("expirationSeconds", 3600);
        if request["spec"]["audiences"].items().is_empty() {
            request["spec"].set("audiences", vec![ISSUER]);
        }
        self.mutate(Operation::Create, &mut request, None).await?;
        let (lifetime, mut problems) = (Field::root(&request).at("spec.expirationSeconds"), Problems::default());
        match lifetime.int() {
            ..600 => problems.invalid(&lifetime, "may not specify a duration less than 10 minutes"),
            600..=0x1_0000_0000 => {}
            _ => problems.invalid(&lifetime, "may not specify a duration larger than 2^32 seconds"),
        }
        self.refuse(problems, &self.key.name)?;
        let expiry = self.now.plus_seconds(lifetime.int());
        self.approve(Operation::Create, &request, None).await?;

        let mut binding = self.binding(&request["spec"]["boundObjectRef"])?;
        binding.set("namespace", self.key.namespace.as_str());
        binding.set("serviceaccount", json!({"name": self.key.name, "uid": account.uid}));
        let is_mounted = lifetime.int() == MOUNTED_SECONDS && request["spec"]["audiences"] == json!([ISSUER]);
        let is_extended = is_mounted && binding["pod"].is_object();
        binding.set("warnafter", is_extended.then_some(expiry.millis() / 1000));
        let end = if is_extended { self.now.plus_seconds(YEAR_SECONDS) } else { expiry };
        let claims = json!({
            "iss": ISSUER, "sub": User::service_account(&self.key.namespace, &self.key.name).name,
            "aud": request["spec"]["audiences"], "jti": self.registry.new_uid(), "kubernetes.io": binding,
            "iat": self.now.millis() / 1000, "nbf": self.now.millis() / 1000, "exp": end.millis() / 1000,
        });
        let signer =
            self.registry.signer().ok_or_else(|| Reason::ServiceUnavailable.because("there is no signing key"))?;
        let token = signer.sign_token(&claims).map_err(|why| Reason::InternalError.because(why))?;
        let token = if self.options.dry_run { String::new() } else { token };
        request["metadata"].set("creationTimestamp", self.now);
        request["metadata"].set("uid", account.uid.as_str());
        request.set("status", json!({"token": token, "expirationTimestamp": expiry}));
        Ok(self.answered(request))
    }

    /// The claims that tie a token to the object that `reference` names.
    fn binding(&self, reference: &Value) -> Result<Value, Status> {
        let (kind, name) = (reference["kind"].text(), reference["name"].text());
        let key = match (reference["apiVersion"].text(), kind) {
            _ if reference.is_null() => return Ok(json!({})),
            ("" | "v1", "Pod") => self.key.sibling(PODS, name),
            ("" | "v1", "Secret") => self.key.sibling(SECRETS, name),
            ("" | "v1", "Node") => Key::node(name),
            _ => return Err(Reason::BadRequest.because("spec.boundObjectRef must name a v1 Pod, Secret or Node")),
        };
        let object = self.registry.store.get(&key).ok_or_else(|| Status::not_found(&key))?;
        if reference["uid"].as_str().is_some_and(|uid| uid != object.uid) {
            return Err(Status::conflict(&key, format!("its UID is {}, not that in spec.boundObjectRef", object.uid)));
        }
        let mut binding = json!({kind.to_lowercase(): {"name": name, "uid": object.uid}});
        if kind == "Pod" {
            let spec = object.value().unset("spec");
            if spec["serviceAccountName"].text() != self.key.name {
                let why = format!("cannot bind the token to a pod of service account {}", spec["serviceAccountName"]);
                return Err(Reason::BadRequest.because(why));
            }
            if let Some(node) = spec["nodeName"].as_str() {
                binding["node"].set("name", node);
                binding["node"].set("uid", self.registry.store.get(&Key::node(node)).map(|node| node.uid.to_string()));
            }
        }
        Ok(binding)
    }
}

impl Registry {
    /// Whose token this is, and which of `audiences` it is meant for. An error says why it is not valid.
    pub fn authenticate<'a>(&self, token: &str, audiences: &[&'a str]) -> Result<(User, Vec<&'a str>), String> {
        let (user, meant_for) = match (split_bootstrap_token(token), &self.signer().and_then(|it| it.read_token(token)))
        {
            (Some((id, secret)), _) => (self.bootstrapper(id, secret)?, vec![ISSUER.to_owned()]),
            (_, Some(claims)) if claims["iss"] == ISSUER => {
                (self.holder_of_bound(claims)?, claims["aud"].items().iter().map(|it| it.text().into()).collect())
            }
            (_, Some(claims)) => (self.holder_of_legacy(claims, token)?, vec![ISSUER.into()]),
            _ => return Err("invalid bearer token".into()),
        };
        let shared: Vec<_> =
            audiences.iter().copied().filter(|audience| meant_for.iter().any(|it| it == audience)).collect();
        if shared.is_empty() {
            return Err(format!("token audiences {meant_for:?} is invalid for the target audiences {audiences:?}"));
        }
        Ok((user.with_standing(), shared))
    }

    fn holder_of_bound(&self, claims: &Value) -> Result<User, String> {
        let (now, binding) = (self.clock.now().millis() / 1000, &claims["kubernetes.io"]);
        if now >= claims["exp"].int() || now + LEEWAY_SECONDS < claims["nbf"].int() {
            return Err("the token has expired, or is not valid yet".into());
        }
        let (namespace, account) = (binding["namespace"].text(), &binding["serviceaccount"]);
        let mut user = self.holder(namespace, account["name"].text(), account["uid"].text())?;
        // A pod's node is named for information only.
        let ties = [("pod", PODS, namespace), ("secret", SECRETS, namespace), ("node", NODES, "")];
        if let Some((claim, resource, namespace)) = ties.into_iter().find(|(claim, ..)| binding[claim].is_object()) {
            self.check_alive(
                &Key::new(resource, namespace, binding[claim]["name"].text()),
                binding[claim]["uid"].text(),
            )?;
        }
        user.extra.insert(format!("{EXTRA_PREFIX}credential-id"), vec![format!("JTI={}", claims["jti"].text())]);
        for claim in ["pod", "node"] {
            for (field, value) in binding[claim].entries() {
                user.extra.insert(format!("{EXTRA_PREFIX}{claim}-{field}"), vec![value.text().into()]);
            }
        }
        Ok(user)
    }

    /// Such a token never expires, and holds for as long as its Secret contains it.
    fn holder_of_legacy(&self, claims: &Value, token: &str) -> Result<User, String> {
        let claim = |name: &str| claims[format!("kubernetes.io/serviceaccount/{name}")].text();
        let secret = self.store.get(&Key::new(SECRETS, claim("namespace"), claim("secret.name")));
        if secret.is_none_or(|it| it.is_deleting() || it.value()["data"]["token"] != BASE64_STANDARD.encode(token)) {
            return Err("the token has been invalidated: its Secret no longer holds it".into());
        }
        self.holder(claim("namespace"), claim("service-account.name"), claim("service-account.uid"))
    }

    fn holder(&self, namespace: &str, name: &str, uid: &str) -> Result<User, String> {
        self.check_alive(&Key::new(SERVICE_ACCOUNTS, namespace, name), uid)?;
        Ok(User { uid: uid.into(), ..User::service_account(namespace, name) })
    }

    fn check_alive(&self, key: &Key, uid: &str) -> Result<(), String> {
        let cutoff = self.clock.now().plus_seconds(-LEEWAY_SECONDS);
        match self.store.get(key) {
            Some(object) if object.uid == uid && object.deletion.is_none_or(|deadline| deadline >= cutoff) => Ok(()),
            _ => Err(format!("the token has been invalidated: {key} was deleted")),
        }
    }
}
