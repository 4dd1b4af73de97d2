//! What admission asks about a user's permissions.

use berth_api::resource::ADMISSION_POLICIES;
use berth_api::{JsonExt, Key, Status, User};
use serde_json::Value;

use crate::access::Act;
use crate::call::Call;
use crate::custom::cel::Val;
use crate::validate::{Field, Problems};

/// Answers an expression's `authorizer`.
pub fn allows(call: &Call, check: &Val) -> bool {
    let given = |name| check.get(name).and_then(Val::text);
    let [verb, group, resource, subresource, namespace, name] =
        ["check", "group", "resource", "subresource", "namespace", "name"].map(|name| given(name).unwrap_or_default());
    let account = given("serviceAccount").and_then(|account| account.split_once(':'));
    let account = account.map(|(namespace, name)| User::service_account(namespace, name));
    let act = Act { verb, group, resource, subresource, namespace, name, node: "", path: given("path") };
    call.registry.authorize(account.as_ref().unwrap_or(&call.options.user), &act).is_ok()
}

/// A policy's messages can quote its params, so only someone who may read those can point it at them.
pub fn check_reach(call: &Call, object: &Value, old: Option<&Value>) -> Result<(), Status> {
    let is_policy = call.kind.resource == ADMISSION_POLICIES;
    let (spec, name) = (Field::root(object).at("spec"), if is_policy { "paramKind" } else { "paramRef" });
    let is_unchanged = |old: &Value| [name, "policyName"].iter().all(|field| old["spec"][field] == spec[field]);
    let Some(field) = spec.present(name).filter(|_| !old.is_some_and(is_unchanged)) else { return Ok(()) };
    let bound =
        call.registry.store.get(&Key::new(ADMISSION_POLICIES, "", spec["policyName"].text())).map(|it| it.value());
    let param_kind = &bound.as_ref().unwrap_or(object)["spec"]["paramKind"];
    // What cannot be told yet may turn out to be anything.
    let kinds = call.registry.kinds();
    let kind = kinds.by_kind(param_kind["apiVersion"].text(), param_kind["kind"].text());
    let (group, resource) = kind.map_or(("*", "*"), |kind| (kind.group(), kind.plural()));
    let [namespace, name] = ["namespace", "name"].map(|part| field[part].as_str().unwrap_or("*"));
    let act = Act { verb: "get", group, resource, namespace, name, ..Act::default() };
    let mut problems = Problems::default();
    if call.registry.authorize(&call.options.user, &act).is_err() {
        problems
            .forbidden(&field, format_args!("user {:?} must be allowed to get these params", call.options.user.name));
    }
    call.refuse(problems, &call.key.name)
}
