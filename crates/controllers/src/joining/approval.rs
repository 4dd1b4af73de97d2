//! Approves a node's request for a client certificate: from the node itself, or from a token if the name is free.
//!
//! Requests are decided by node name, one at a time, so that two machines never get the same name. A request for a
//! serving certificate is left to an administrator, since only the node vouches for its addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use berth_api::resource::{NODES, SIGNING_REQUESTS};
use berth_api::{Condition, JsonExt, Key, Object, Time, Write, check_subdomain, find_condition};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::Value;
use smol_str::SmolStr;
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::{FromDer, X509CertificationRequest};

const SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const USER_PREFIX: &str = "system:node:";

#[derive(Default)]
pub struct NodeApproval {
    /// By node name, each with whether it outlived a Node of that name, and so holds the name no longer.
    requests: BTreeMap<SmolStr, BTreeMap<Key, bool>>,
}

impl Decider for NodeApproval {
    fn name(&self) -> &'static str {
        "certificatesigningrequest-approving-controller"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, removed) = (delta.key(), delta.change.removed);
        if key.resource == NODES
            && removed
            && let Some(requests) = self.requests.get_mut(&key.name)
        {
            for (request, is_outlived) in requests {
                *is_outlived = view.get(request).is_some_and(|request| has(&request.content(), "Approved"));
            }
            due.push(key.clone());
        } else if key.resource == SIGNING_REQUESTS
            && let Some(node) = node_asked(&delta.change.object.content()["spec"])
        {
            let requests = self.requests.entry(node.clone()).or_default();
            if !removed {
                requests.entry(key.clone()).or_default();
            } else if requests.remove(key).is_some() && requests.is_empty() {
                self.requests.remove(&node);
            }
            due.push(Key::node(node));
        }
    }

    fn decide(&mut self, node: &Key, context: &mut Context) -> Decision {
        let (mut pending, mut holder) = (None, None);
        for (key, is_outlived) in self.requests.get(&node.name).into_iter().flatten() {
            let Some(object) = context.view.get(key).filter(|it| !it.is_deleting()) else { continue };
            let request = object.content();
            if *is_outlived {
                return Write::delete(object).into();
            } else if has(&request, "Failed") || has(&request, "Denied") {
                continue;
            } else if has(&request, "Approved") {
                holder = Some(&key.name);
            } else if let Some(requester) = Requester::of(&request["spec"], &node.name) {
                pending = Some((object, requester));
            }
        }
        let Some((request, requester)) = pending else { return Decision::default() };
        let name = &node.name;
        let objection = match (requester, holder) {
            (Requester::Itself, _) => None,
            _ if context.view.get(node).is_some() => Some(format!(
                "the name {name} is taken by a node; choose another, or free it with `kubectl delete node {name}`"
            )),
            (_, Some(holder)) => Some(format!(
                "the name {name} is taken by a machine that is joining; choose another, or free it with `kubectl delete csr {holder}`"
            )),
            _ => None,
        };
        verdict(request, objection, context.now).into()
    }
}

enum Requester {
    Itself,
    TokenHolder,
}

impl Requester {
    fn of(spec: &Value, node: &str) -> Option<Self> {
        let groups: BTreeSet<_> = spec["groups"].items().iter().map(JsonExt::text).collect();
        if groups.contains("system:nodes") && spec["username"].text().strip_prefix(USER_PREFIX) == Some(node) {
            return Some(Self::Itself);
        }
        groups.contains("system:bootstrappers").then_some(Self::TokenHolder)
    }
}

fn verdict(object: &Arc<Object>, objection: Option<String>, now: Time) -> Write {
    let condition = match &objection {
        Some(why) => Condition::new("Denied", true, "NameTaken", why),
        None => Condition::new("Approved", true, "AutoApproved", "The name is free, or is the requester's own."),
    };
    let mut request = object.content();
    condition.set_in(&mut request["status"], now);
    Write::update(object, request).through("approval")
}

fn has(request: &Value, condition: &str) -> bool {
    find_condition(&request["status"], condition).is_object()
}

/// The signer refuses a subject that has anything more to it, such as a second name or another group.
fn node_asked(spec: &Value) -> Option<SmolStr> {
    let encoded = spec["request"].as_str().filter(|_| spec["signerName"] == SIGNER)?;
    let (_, pem) = parse_x509_pem(&BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (_, request) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let user = request.certification_request_info.subject.iter_common_name().next()?.as_str().ok()?;
    user.strip_prefix(USER_PREFIX).filter(|name| check_subdomain(name).is_ok()).map(SmolStr::new)
}
