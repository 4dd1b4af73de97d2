//! Which writes a webhook, policy or binding is about.

use std::sync::{Arc, OnceLock};

use berth_api::{JsonExt, Kind, Selector};
use serde::Deserialize;
use serde_json::Value;

use super::attempt::Attempt;
use crate::custom::cel::{Outcome, Program, Scope};

pub struct Matcher {
    rules: Value,
    exclusions: Value,
    /// Whether a rule for one version of a resource covers its other versions.
    takes_equivalents: bool,
    namespaces: Selector,
    objects: Selector,
}

impl Matcher {
    pub fn of(source: &Value, rules: Value) -> Self {
        Self {
            rules,
            exclusions: source["excludeResourceRules"].clone(),
            takes_equivalents: source["matchPolicy"] != "Exact",
            namespaces: Selector::deserialize(&source["namespaceSelector"]).unwrap_or_default(),
            objects: Selector::deserialize(&source["objectSelector"]).unwrap_or_default(),
        }
    }

    /// The version in which the write is to be shown, if it matches.
    pub fn find(&self, attempt: &Attempt) -> Option<Arc<Kind>> {
        let kind = self.covered(&self.rules, attempt)?;
        let matches = self.covered(&self.exclusions, attempt).is_none()
            && (self.namespaces.0.is_empty()
                || attempt.namespace_labels().is_none_or(|it| self.namespaces.matches(&it)))
            && (self.objects.0.is_empty() || attempt.labels().iter().any(|labels| self.objects.matches(labels)));
        matches.then_some(kind)
    }

    fn covered(&self, rules: &Value, attempt: &Attempt) -> Option<Arc<Kind>> {
        let asked = &attempt.call.kind;
        // Equivalent resources have the same plural, so most writes are ruled out before any is looked for.
        let rules: Vec<_> = rules.items().iter().filter(|rule| covers_action(rule, attempt)).collect();
        let is_covered = |kind: &Kind| {
            rules
                .iter()
                .any(|rule| lists(&rule["apiGroups"], kind.group()) && lists(&rule["apiVersions"], kind.version()))
        };
        if is_covered(asked) {
            return Some(asked.clone());
        }
        let kinds = (self.takes_equivalents && !rules.is_empty()).then(|| attempt.call.registry.kinds())?;
        kinds.served().find(|kind| kind.storage == asked.storage && is_covered(kind)).cloned()
    }
}

fn lists(list: &Value, wanted: &str) -> bool {
    list.items().iter().any(|item| item == "*" || item == wanted)
}

fn covers_action(rule: &Value, attempt: &Attempt) -> bool {
    let call = attempt.call;
    let names_resource = |pattern: &Value| {
        let (resource, subresource) = pattern.text().split_once('/').unwrap_or((pattern.text(), ""));
        ["*", call.kind.plural()].contains(&resource) && ["*", call.subresource].contains(&subresource)
    };
    rule["resources"].items().iter().any(names_resource)
        && lists(&rule["operations"], attempt.verb())
        && rule["scope"] != if call.kind.namespaced { "Cluster" } else { "Namespaced" }
        && rule.get("resourceNames").is_none_or(|names| names.items().iter().any(|name| name == call.key.name.as_str()))
}

/// Parsed on first use.
pub struct Expression {
    pub source: String,
    program: OnceLock<Result<Program, String>>,
}

impl Expression {
    pub fn of(source: &Value) -> Self {
        Self { source: source.text().trim().into(), program: OnceLock::new() }
    }

    pub fn program(&self) -> Result<&Program, String> {
        self.program.get_or_init(|| Program::parse(&self.source)).as_ref().map_err(String::clone)
    }

    pub fn evaluate(&self, scope: &mut Scope) -> Outcome {
        scope.evaluate(self.program()?)
    }

    pub fn test(&self, scope: &mut Scope) -> Result<bool, String> {
        let outcome = self.evaluate(scope).and_then(|value| value.truth());
        outcome.map_err(|why| format!("expression '{}' resulted in error: {why}", self.source))
    }
}

/// `matchConditions`.
pub struct Conditions(Vec<Expression>);

impl Conditions {
    pub fn of(owner: &Value) -> Self {
        Self(
            owner["matchConditions"].items().iter().map(|condition| Expression::of(&condition["expression"])).collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One that is false outweighs an error in another.
    pub fn hold(&self, scope: &mut Scope) -> Result<bool, String> {
        let outcomes: Vec<_> = self.0.iter().map(|condition| condition.test(scope)).collect();
        if outcomes.contains(&Ok(false)) {
            Ok(false)
        } else {
            outcomes.into_iter().find(Result::is_err).unwrap_or(Ok(true))
        }
    }
}
