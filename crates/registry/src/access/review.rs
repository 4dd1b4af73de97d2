//! Reviews: questions about identity and access, which are answered and never stored.

use berth_api::resource::*;
use berth_api::{JsonExt, Reason, Reply, Status, User, Written};
use serde_json::{Value, json};

use super::{Act, ISSUER};
use crate::call::Call;
use crate::validate::{Field, Problems};

impl Call<'_> {
    pub fn review(&mut self, mut review: Value) -> Result<Written, Status> {
        self.accept(&mut review)?;
        self.key.name = review["metadata"]["name"].text().into();
        let (asker, spec) = (&self.options.user, Field::root(&review).at("spec"));
        let status = match self.kind.resource.as_str() {
            SELF_SUBJECT_REVIEWS => json!({"userInfo": asker.info()}),
            TOKEN_REVIEWS => self.review_token(&spec)?,
            SELF_SUBJECT_RULES_REVIEWS => self.review_rules(spec["namespace"].text())?,
            SELF_SUBJECT_ACCESS_REVIEWS => self.review_access(asker, &spec)?,
            _ => {
                let groups = spec["groups"].items().iter().map(|group| group.text().into()).collect();
                self.review_access(&User { name: spec["user"].text().into(), groups, ..User::default() }, &spec)?
            }
        };
        review.set("status", status);
        Ok(self.answered(review))
    }

    pub(super) fn answered(&mut self, answer: Value) -> Written {
        let (revision, warnings) = (self.registry.store.revision(), std::mem::take(&mut self.warnings));
        Written { reply: Reply::Other(answer), revision, created: true, warnings }
    }

    fn review_token(&self, spec: &Value) -> Result<Value, Status> {
        if spec["token"].text().is_empty() {
            return Err(Reason::BadRequest.because("spec.token is required"));
        }
        let asked: Vec<_> = spec["audiences"].items().iter().map(JsonExt::text).collect();
        Ok(match self.registry.authenticate(spec["token"].text(), if asked.is_empty() { &[ISSUER] } else { &asked }) {
            Ok((user, audiences)) => json!({"authenticated": true, "user": user.info(), "audiences": audiences}),
            Err(why) => json!({"user": {}, "error": why}),
        })
    }

    fn review_rules(&self, namespace: &str) -> Result<Value, Status> {
        if namespace.is_empty() {
            return Err(Reason::BadRequest.because("spec.namespace is required"));
        }
        let held = self.registry.held_rules(&self.options.user, namespace);
        let (on_resources, on_paths): (Vec<_>, Vec<_>) =
            held.iter().flat_map(|rules| rules.iter()).partition(|rule| rule.paths.is_empty());
        let mut status = json!({"resourceRules": on_resources, "nonResourceRules": on_paths, "incomplete": false});
        status.set("evaluationError", self.registry.missing_roles(&self.options.user, namespace));
        Ok(status)
    }

    fn review_access(&self, user: &User, spec: &Field) -> Result<Value, Status> {
        let (resource, path) = (spec.at("resourceAttributes"), spec.at("nonResourceAttributes"));
        let mut problems = Problems::default();
        match (resource.is_null(), path.is_null()) {
            (true, true) => problems
                .invalid(&resource, "exactly one of nonResourceAttributes or resourceAttributes must be specified"),
            (false, false) => problems.invalid(&path, "cannot be specified in combination with resourceAttributes"),
            _ => {}
        }
        if !self.key.name.is_empty() {
            problems.invalid(&Field::root(&Value::Null).at("metadata"), "must be empty");
        }
        if user.name.is_empty() && user.groups.is_empty() {
            problems.invalid(&spec.at("user"), "at least one of user or group must be specified");
        }
        if self.kind.namespaced && !resource.is_null() && resource["namespace"].text() != self.key.namespace {
            problems.invalid(&resource.at("namespace"), "must match metadata.namespace");
        }
        if self.kind.namespaced && !path.is_null() {
            problems.invalid(&path, "disallowed on this kind of request");
        }
        self.refuse(problems, "")?;
        let act = match ["verb", "group", "resource", "subresource", "namespace", "name"]
            .map(|it| resource.value[it].text())
        {
            _ if !path.is_null() => {
                Act { verb: path["verb"].text(), path: Some(path["path"].text()), ..Act::default() }
            }
            [verb, group, resource, subresource, namespace, name] => {
                // Clients also spell a subresource as part of the resource.
                let (resource, subresource) =
                    resource.split_once('/').filter(|_| subresource.is_empty()).unwrap_or((resource, subresource));
                Act { verb, group, resource, subresource, namespace, name, ..Act::default() }
            }
        };
        if user.is_administrator() || self.registry.permits_node(user, &act) {
            return Ok(json!({"allowed": true}));
        }
        let grant = self.registry.grant_for(user, &act);
        let mut status = json!({"allowed": grant.is_some()});
        let reason = grant.map(|grant| format!("allowed by {grant}"));
        let reason = reason.or_else(|| self.registry.missing_roles(user, act.namespace));
        status.set("reason", reason.map(|reason| format!("RBAC: {reason}")));
        Ok(status)
    }
}
