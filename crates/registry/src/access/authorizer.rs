//! Finds the roles that a user is bound to. Nothing is parsed until someone who is no administrator calls.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use berth_api::resource::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES};
use berth_api::{JsonExt, Key, Query, Revision, Status, User};
use parking_lot::RwLock;
use serde_json::Value;

use super::Act;
use super::rule::Rules;
use crate::Registry;

#[derive(Default)]
pub struct Index {
    /// By namespace, which is empty for ClusterRoleBindings.
    bindings: Cache<String, Grants>,
    roles: Cache<Key, Rules>,
}

/// By the name of the user or group.
#[derive(Default)]
struct Grants {
    users: BTreeMap<String, Vec<Arc<Grant>>>,
    groups: BTreeMap<String, Vec<Arc<Grant>>>,
}

pub struct Grant {
    binding: Key,
    pub role: Key,
    subject: String,
}

/// Forgets everything when its stamp moves, and keeps nothing for keys that lead nowhere.
struct Cache<K, V>(RwLock<(Revision, BTreeMap<K, Arc<V>>)>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(RwLock::new((0, BTreeMap::new())))
    }
}

impl<K: Ord + Clone, V> Cache<K, V> {
    fn get(&self, stamp: Revision, key: &K, build: impl FnOnce() -> Option<V>) -> Option<Arc<V>> {
        let cache = self.0.read();
        if let Some(value) = cache.1.get(key).filter(|_| cache.0 >= stamp) {
            return Some(value.clone());
        }
        drop(cache);
        let value = Arc::new(build()?);
        let mut cache = self.0.write();
        if cache.0 < stamp {
            *cache = (stamp, BTreeMap::new());
        }
        if cache.0 == stamp {
            cache.1.insert(key.clone(), value.clone());
        }
        Some(value)
    }
}

impl Registry {
    /// A refusal is worded as the 403 that a client gets.
    pub fn authorize(&self, user: &User, act: &Act) -> Result<(), Status> {
        if self.permits(user, act) {
            return Ok(());
        }
        let resource = [act.resource, act.group].join(if act.group.is_empty() { "" } else { "." });
        let missing = self.missing_roles(user, act.namespace).map(|why| format!(": RBAC: {why}")).unwrap_or_default();
        let why = format!("User {:?} cannot {act}{missing}", user.name);
        let mut refusal = Status::forbidden(&Key::new(&resource, "", act.name), &why);
        match act.path {
            Some(_) => refusal.message = format!("forbidden: {why}"),
            None if act.name.is_empty() => refusal.message = format!("{resource} is forbidden: {why}"),
            None => {}
        }
        Err(refusal)
    }

    pub(super) fn permits(&self, user: &User, act: &Act) -> bool {
        user.is_administrator() || self.permits_node(user, act) || self.grant_for(user, act).is_some()
    }

    pub(super) fn grant_for(&self, user: &User, act: &Act) -> Option<Arc<Grant>> {
        let allows = |rules: Arc<Rules>| rules.iter().any(|rule| rule.allows(act));
        self.grants(user, act.namespace).into_iter().find(|grant| self.rules(&grant.role).is_some_and(allows))
    }

    /// The rules of every role that `user` has in `namespace`.
    pub(super) fn held_rules(&self, user: &User, namespace: &str) -> Vec<Arc<Rules>> {
        self.grants(user, namespace).iter().filter_map(|grant| self.rules(&grant.role)).collect()
    }

    /// Names the roles that `user` is bound to but that do not exist.
    pub(super) fn missing_roles(&self, user: &User, namespace: &str) -> Option<String> {
        let missing = self.grants(user, namespace).into_iter().filter(|grant| self.store.get(&grant.role).is_none());
        let lines: Vec<_> =
            missing.map(|grant| Status::not_found(&grant.role).message.replacen("s.", ".", 1)).collect();
        (!lines.is_empty()).then(|| lines.join(", "))
    }

    pub(super) fn rules(&self, role: &Key) -> Option<Arc<Rules>> {
        let stamp = self.store.revision_of(ROLES).max(self.store.revision_of(CLUSTER_ROLES));
        self.access.index.roles.get(stamp, role, || self.store.get(role)?.decode().ok())
    }

    fn grants(&self, user: &User, namespace: &str) -> Vec<Arc<Grant>> {
        let stamp = self.store.revision_of(ROLE_BINDINGS).max(self.store.revision_of(CLUSTER_ROLE_BINDINGS));
        let mut found = Vec::new();
        for scope in [""].into_iter().chain(Some(namespace).filter(|namespace| !namespace.is_empty())) {
            if let Some(all) = self.access.index.bindings.get(stamp, &scope.into(), || self.read_bindings(scope)) {
                let by_group = user.groups.iter().filter_map(|group| all.groups.get(group));
                found.extend(all.users.get(&user.name).into_iter().chain(by_group).flatten().cloned());
            }
        }
        found
    }

    fn read_bindings(&self, namespace: &str) -> Option<Grants> {
        let resource = if namespace.is_empty() { CLUSTER_ROLE_BINDINGS } else { ROLE_BINDINGS };
        let bindings = self.store.list(&Query { namespace: namespace.into(), ..Query::all(resource) }).items;
        let mut grants = Grants::default();
        for object in &bindings {
            let binding = object.value();
            for subject in binding["subjects"].items() {
                let (kind, name) = (subject["kind"].text(), subject["name"].text());
                let home = subject["namespace"].as_str().unwrap_or(namespace);
                let (index, holder, shown) = match kind {
                    "Group" => (&mut grants.groups, name.into(), name.into()),
                    "User" => (&mut grants.users, name.into(), name.into()),
                    _ => (&mut grants.users, User::service_account(home, name).name, format!("{name}/{home}")),
                };
                let (role, subject) = (role_of(&binding, namespace), format!("{kind} {shown:?}"));
                index.entry(holder).or_default().push(Arc::new(Grant { binding: object.key.clone(), role, subject }));
            }
        }
        (!bindings.is_empty()).then_some(grants)
    }
}

pub fn role_of(binding: &Value, namespace: &str) -> Key {
    let name = binding["roleRef"]["name"].text();
    if binding["roleRef"]["kind"] == "Role" {
        Key::new(ROLES, namespace, name)
    } else {
        Key::new(CLUSTER_ROLES, "", name)
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.binding.name, self.binding.namespace.as_str()) {
            (name, "") => write!(f, "ClusterRoleBinding {name:?}")?,
            (name, namespace) => write!(f, "RoleBinding \"{name}/{namespace}\"")?,
        }
        let kind = if self.role.resource == ROLES { "Role" } else { "ClusterRole" };
        write!(f, " of {kind} {:?} to {}", self.role.name, self.subject)
    }
}
