//! Acting as another user, through the `Impersonate-*` headers.

use berth_api::{Reason, Status, User};
use berth_registry::Registry;
use berth_registry::access::Act;
use hyper::HeaderMap;
use percent_encoding::percent_decode_str;

const PREFIX: &str = "impersonate-";
const GROUP: &str = "authentication.k8s.io";

/// The user whom `caller` asks to be, if any. Each part of that identity needs its own permission.
pub fn assume(registry: &Registry, caller: &User, headers: &HeaderMap) -> Result<Option<User>, Status> {
    let asked = headers.iter().filter_map(|(name, value)| Some((name.as_str().strip_prefix(PREFIX)?, value)));
    let mut user = User::default();
    for (part, value) in asked {
        let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
        match (part, part.strip_prefix("extra-")) {
            ("user", _) => user.name = value,
            ("uid", _) => user.uid = value,
            ("group", _) => user.groups.push(value),
            (_, Some(key)) => {
                user.extra.entry(percent_decode_str(key).decode_utf8_lossy().into()).or_default().push(value)
            }
            _ => {}
        }
    }
    if user == User::default() {
        return Ok(None);
    }
    if user.name.is_empty() {
        return Err(Reason::BadRequest.because("to impersonate a group, UID or extra, impersonate a user too"));
    }
    let check = |act: Act| registry.authorize(caller, &Act { verb: "impersonate", ..act });
    match user.account() {
        Some((namespace, name)) => check(Act { resource: "serviceaccounts", namespace, name, ..Act::default() })?,
        None => check(Act { resource: "users", name: &user.name, ..Act::default() })?,
    }
    user.groups.iter().try_for_each(|name| check(Act { resource: "groups", name, ..Act::default() }))?;
    for (subresource, name) in user.extra.iter().flat_map(|(key, values)| values.iter().map(move |value| (key, value)))
    {
        check(Act { group: GROUP, resource: "userextras", subresource, name, ..Act::default() })?;
    }
    if !user.uid.is_empty() {
        check(Act { group: GROUP, resource: "uids", name: &user.uid, ..Act::default() })?;
    }
    if let Some((namespace, name)) = user.account().filter(|_| user.groups.is_empty()) {
        user.groups = User::service_account(namespace, name).groups;
    }
    Ok(Some(user.with_standing()))
}

pub fn strip(headers: &mut HeaderMap) {
    for name in headers.keys().filter(|name| name.as_str().starts_with(PREFIX)).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}
