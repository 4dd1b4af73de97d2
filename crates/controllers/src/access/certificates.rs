//! Signs the approved requests to the built-in signers, and removes old requests.

use std::sync::Arc;

use berth_api::resource::SIGNING_REQUESTS;
use berth_api::{Condition, JsonExt, Key, Signer, Time, Write, find_condition};
use berth_view::{Context, Decider, Decision, Delta, View};

const SIGNERS: [&str; 3] = [
    "kubernetes.io/kube-apiserver-client",
    "kubernetes.io/kube-apiserver-client-kubelet",
    "kubernetes.io/kubelet-serving",
];
const SETTLED_SECONDS: i64 = 60 * 60;
const PENDING_SECONDS: i64 = 24 * 60 * 60;

pub struct Certificates {
    pub signer: Arc<dyn Signer>,
}

impl Decider for Certificates {
    fn name(&self) -> &'static str {
        "certificatesigningrequest-controller"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, due: &mut Vec<Key>) {
        due.extend(Some(delta.key()).filter(|key| key.resource == SIGNING_REQUESTS).cloned());
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let Some(object) = context.view.get(key).filter(|it| !it.is_deleting()) else { return Decision::default() };
        let request = object.content();
        let mut status = request["status"].clone();
        let since = |kind: &str| Time::of(&find_condition(&request["status"], kind)["lastUpdateTime"]);
        let issued = since("Approved").filter(|_| !status["certificate"].is_null());
        let settled = since("Denied").or(since("Failed")).or(issued);
        if settled.is_none() && since("Approved").is_some() && SIGNERS.contains(&request["spec"]["signerName"].text()) {
            match self.signer.sign_certificate(&request["spec"], context.now) {
                Ok(certificate) => status.set("certificate", certificate),
                Err(why) => {
                    Condition::new("Failed", true, "SignerValidationFailure", &why).set_in(&mut status, context.now);
                }
            }
            return Write::update_status(object, request, status).into();
        }
        let expiry =
            settled.map_or(object.created.plus_seconds(PENDING_SECONDS), |it| it.plus_seconds(SETTLED_SECONDS));
        if expiry <= context.now {
            return Write::delete(object).into();
        }
        Decision { wake_at: Some(expiry), ..Decision::default() }
    }
}
