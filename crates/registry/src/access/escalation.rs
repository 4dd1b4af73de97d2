//! Nobody grants more than they have, unless they may `escalate` or `bind`.

use berth_api::resource::ROLES;
use berth_api::{JsonExt, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use super::authorizer::role_of;
use super::rule::{Rule, Rules};
use super::{Act, RBAC_GROUP};
use crate::call::Call;

/// A rule's lists multiply, so a small body can stand for more permissions than can be checked one by one.
const MAX_SINGLE_CHECKS: usize = 20_000;
const MAX_SHOWN: usize = 20;

/// An update or an apply can create an object, and was authorized only as what it seemed.
pub fn check_creation(call: &Call) -> Result<(), Status> {
    call.registry.authorize(&call.options.user, &call.act("create"))
}

pub fn check_role(call: &Call, role: &Value, old: Option<&Value>) -> Result<(), Status> {
    if keeps(role, old, ["rules", "aggregationRule"])
        || call.registry.permits(&call.options.user, &call.act("escalate"))
    {
        return Ok(());
    }
    check_held(call, &read(role))?;
    if old.into_iter().chain([role]).any(|role| !role["aggregationRule"]["clusterRoleSelectors"].items().is_empty()) {
        let all = json!([{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}, {"verbs": ["*"], "nonResourceURLs": ["*"]}]);
        let why = "must have cluster-admin privileges to use the aggregationRule";
        check_held(call, &read(&json!({"rules": all}))).map_err(|_| Status::forbidden(&call.key, why))?;
    }
    Ok(())
}

pub fn check_binding(call: &Call, binding: &Value, old: Option<&Value>) -> Result<(), Status> {
    let (role, namespace) = (role_of(binding, &call.key.namespace), &call.key.namespace);
    let resource = if role.resource == ROLES { "roles" } else { "clusterroles" };
    let bind = Act { verb: "bind", group: RBAC_GROUP, resource, namespace, name: &role.name, ..Act::default() };
    if keeps(binding, old, ["roleRef", "subjects"]) || call.registry.permits(&call.options.user, &bind) {
        return Ok(());
    }
    check_held(call, &*call.registry.rules(&role).ok_or_else(|| Status::not_found(&role))?)
}

/// Labels count too, since they can put a role into an aggregate.
fn keeps(new: &Value, old: Option<&Value>, fields: [&str; 2]) -> bool {
    old.is_some_and(|old| {
        fields.iter().all(|field| new[field] == old[field]) && new["metadata"]["labels"] == old["metadata"]["labels"]
    })
}

fn read(role: &Value) -> Rules {
    // The schema has checked every type, and the authorizer reads an unreadable role as empty too.
    Rules::deserialize(role).unwrap_or_default()
}

fn check_held(call: &Call, wanted: &Rules) -> Result<(), Status> {
    let user = &call.options.user;
    let held = call.registry.held_rules(user, &call.key.namespace);
    let is_lacking = |rule: &Rule| !held.iter().flat_map(|rules| rules.iter()).any(|own| own.covers(rule));
    let mut singles = wanted.iter().filter(|rule| is_lacking(rule)).flat_map(Rule::singles);
    let lacking = singles.by_ref().take(MAX_SINGLE_CHECKS).filter(is_lacking).take(MAX_SHOWN);
    let lacking: Vec<_> = lacking.map(|rule| rule.to_string()).collect();
    let why = match (lacking.is_empty(), singles.next()) {
        (true, None) => return Ok(()),
        (true, Some(_)) => format!("its rules stand for more than {MAX_SINGLE_CHECKS} permissions; split them"),
        (false, _) => format!(
            "user {:?} (groups={:?}) is attempting to grant RBAC permissions not currently held:\n{}",
            user.name,
            user.groups,
            lacking.join("\n")
        ),
    };
    Err(Status::forbidden(&call.key, why))
}
