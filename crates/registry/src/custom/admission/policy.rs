//! Enforcing ValidatingAdmissionPolicies.

use berth_api::{Cause, JsonExt, Key, Query, Reason, Selector, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use super::attempt::{Attempt, expose};
use super::matching::{Conditions, Expression, Matcher};
use crate::custom::cel::{Scope, Val};

const FAILURE_ANNOTATION: &str = "validation.policy.admission.k8s.io/validation_failure";
const MAX_ANNOTATION_BYTES: usize = 10 << 10;

pub struct Policy {
    name: String,
    matcher: Matcher,
    conditions: Conditions,
    may_fail: bool,
    param_kind: Value,
    variables: Vec<(String, Expression)>,
    validations: Vec<Validation>,
    annotations: Vec<(String, Expression)>,
    bindings: Vec<Binding>,
}

struct Validation {
    expression: Expression,
    message: Option<String>,
    message_expression: Option<Expression>,
    reason: Reason,
}

struct Binding {
    name: String,
    matcher: Matcher,
    param_ref: Value,
    actions: Value,
}

type Violation = (Reason, String);

/// Returns the warnings.
pub async fn enforce(policies: &[Policy], attempt: &Attempt<'_>) -> Result<Vec<String>, Status> {
    let mut warnings = Vec::new();
    for policy in policies {
        let Some(kind) = policy.matcher.find(attempt) else { continue };
        for binding in policy.bindings.iter().filter(|binding| binding.matcher.find(attempt).is_some()) {
            let culprit = format!("ValidatingAdmissionPolicy '{}' with binding '{}'", policy.name, binding.name);
            let deny = |(reason, message): Violation| {
                let message = format!("{culprit} denied request: {message}");
                let mut status = Status::forbidden(&attempt.call.key, &message);
                status.reason = reason;
                status.with_cause(Cause { reason: "", field: String::new(), message })
            };
            let all_params = match policy.params(binding, attempt).await {
                Err(why) if !policy.may_fail => {
                    return Err(deny((Reason::Invalid, format!("failed to configure binding: {why}"))));
                }
                found => found.unwrap_or_default(),
            };
            let request = attempt.request(&kind).await?;
            for (reason, message) in all_params.iter().flat_map(|params| policy.violations(attempt, &request, params)) {
                if binding.takes("Audit") {
                    let failure = json!({"message": message, "policy": policy.name, "binding": binding.name});
                    attempt.call.audit(FAILURE_ANNOTATION, &json!([failure]).to_string());
                }
                if binding.takes("Deny") {
                    return Err(deny((reason, message)));
                }
                warnings.extend(binding.takes("Warn").then(|| format!("Validation failed for {culprit}: {message}")));
            }
        }
    }
    Ok(warnings)
}

impl Policy {
    pub fn of(policy: &Value, bindings: &[Value]) -> Self {
        let (name, spec) = (&policy["metadata"]["name"], &policy["spec"]);
        let variable = |it: &Value| (format!("variables.{}", it["name"].text()), Expression::of(&it["expression"]));
        let annotation =
            |it: &Value| (format!("{}/{}", name.text(), it["key"].text()), Expression::of(&it["valueExpression"]));
        Self {
            annotations: spec["auditAnnotations"].items().iter().map(annotation).collect(),
            name: name.text().into(),
            matcher: Matcher::of(&spec["matchConstraints"], spec["matchConstraints"]["resourceRules"].clone()),
            conditions: Conditions::of(spec),
            may_fail: spec["failurePolicy"] == "Ignore",
            param_kind: spec["paramKind"].clone(),
            variables: spec["variables"].items().iter().map(variable).collect(),
            validations: spec["validations"].items().iter().map(Validation::of).collect(),
            bindings: bindings
                .iter()
                .filter(|binding| binding["spec"]["policyName"] == *name)
                .map(Binding::of)
                .collect(),
        }
    }

    /// The policy is evaluated once for each.
    async fn params(&self, binding: &Binding, attempt: &Attempt<'_>) -> Result<Vec<Value>, String> {
        let (registry, reference) = (attempt.call.registry, &binding.param_ref);
        if self.param_kind.is_null() || reference.is_null() {
            return Ok(vec![Value::Null]);
        }
        let kind =
            registry.kinds().by_kind(self.param_kind["apiVersion"].text(), self.param_kind["kind"].text()).cloned();
        let kind =
            kind.ok_or_else(|| format!("failed to find resource referenced by paramKind: {}", self.param_kind))?;
        let namespace = match (kind.namespaced, reference["namespace"].as_str()) {
            (false, Some(_)) => {
                return Err("paramRef.namespace must not be provided for a cluster-scoped `paramKind`".into());
            }
            (true, None) if !attempt.call.kind.namespaced => {
                return Err(
                    "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources".into()
                );
            }
            (true, None) => attempt.call.key.namespace.as_str(),
            (_, given) => given.unwrap_or_default(),
        };
        let found = match Selector::deserialize(&reference["selector"]) {
            Ok(labels) => {
                registry.store.list(&Query { namespace: namespace.into(), labels, ..Query::all(&kind.storage) }).items
            }
            Err(_) => {
                Vec::from_iter(registry.store.get(&Key::new(kind.storage.clone(), namespace, reference["name"].text())))
            }
        };
        if found.is_empty() && reference["parameterNotFoundAction"] != "Allow" {
            return Err("no params found for policy binding with `Deny` parameterNotFoundAction".into());
        }
        let shown = registry.present(&kind, found).await.map_err(|status| status.message)?;
        Ok(shown.iter().map(|object| object.value()).collect())
    }

    fn violations(&self, attempt: &Attempt, request: &Value, params: &Value) -> Vec<Violation> {
        let authorize = |check: &_| attempt.allows(check);
        let mut scope = Scope::new(&authorize);
        expose(request, &mut scope);
        scope.set("params", Val::of(params, None));
        let namespace = attempt.call.registry.store.get(&Key::namespace(attempt.call.key.namespace.clone()));
        scope.set("namespaceObject", Val::of(&namespace.map(|it| it.value()).unwrap_or_default(), None));
        let failure = |why| (!self.may_fail).then_some((Reason::Invalid, why));
        match self.conditions.hold(&mut scope) {
            Ok(true) => {}
            unmet => return Vec::from_iter(unmet.err().and_then(failure)),
        }
        // In order, since each may use the earlier ones.
        for (name, expression) in &self.variables {
            let value = expression.evaluate(&mut scope);
            scope.set(name, value);
        }
        let mut found: Vec<_> =
            self.validations.iter().filter_map(|it| it.apply(&mut scope).unwrap_or_else(failure)).collect();
        for (key, expression) in &self.annotations {
            match expression.evaluate(&mut scope) {
                Ok(Val::Text(text)) if !text.is_empty() => {
                    attempt.call.audit(key, &text[..text.floor_char_boundary(MAX_ANNOTATION_BYTES)])
                }
                outcome => found.extend(outcome.err().and_then(failure)),
            }
        }
        found
    }
}

impl Validation {
    fn of(source: &Value) -> Self {
        Self {
            expression: Expression::of(&source["expression"]),
            message: source["message"].as_str().map(|message| message.trim().into()),
            message_expression: source.get("messageExpression").map(Expression::of),
            reason: match source["reason"].text() {
                "Forbidden" => Reason::Forbidden,
                "RequestEntityTooLarge" => Reason::RequestEntityTooLarge,
                _ => Reason::Invalid,
            },
        }
    }

    fn apply(&self, scope: &mut Scope) -> Result<Option<Violation>, String> {
        if self.expression.test(scope)? {
            return Ok(None);
        }
        let computed = self.message_expression.as_ref().and_then(|it| scope.message(it.program().ok()?));
        let fallback = || format!("failed expression: {}", self.expression.source);
        Ok(Some((self.reason, computed.or_else(|| self.message.clone()).unwrap_or_else(fallback))))
    }
}

impl Binding {
    fn of(binding: &Value) -> Self {
        let spec = &binding["spec"];
        let everything = json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}]);
        let rules = spec["matchResources"].get("resourceRules").cloned().unwrap_or(everything);
        Self {
            name: binding["metadata"]["name"].text().into(),
            matcher: Matcher::of(&spec["matchResources"], rules),
            param_ref: spec["paramRef"].clone(),
            actions: spec["validationActions"].clone(),
        }
    }

    fn takes(&self, action: &str) -> bool {
        self.actions.items().iter().any(|taken| taken == action)
    }
}
