//! The strategies of roles and their bindings.

use berth_api::{JsonExt, check_subdomain};
use serde_json::Value;

use super::RBAC_GROUP;
use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems, label_selector};

pub fn check_path_segment(name: &str) -> Result<(), &'static str> {
    match name {
        "." | ".." => Err("may not be '.' or '..'"),
        _ if name.contains(['/', '%']) => Err("may not contain '/' or '%'"),
        _ => Ok(()),
    }
}

pub struct Role {
    pub namespaced: bool,
}

impl Role {
    fn validate_rule(&self, rule: &Field, problems: &mut Problems) {
        let has = |list: &str| !rule[list].items().is_empty();
        let needed: &[&str] = if has("nonResourceURLs") { &["verbs"] } else { &["verbs", "apiGroups", "resources"] };
        for list in needed.iter().filter(|list| !has(list)) {
            problems.missing(&rule.at(list), &format!("{list} must contain at least one value"));
        }
        let paths = rule.at("nonResourceURLs");
        if has("nonResourceURLs") && self.namespaced {
            problems.invalid(&paths, "namespaced rules cannot apply to non-resource URLs");
        }
        if has("nonResourceURLs") && ["apiGroups", "resources", "resourceNames"].into_iter().any(has) {
            problems.invalid(&paths, "rules cannot apply to both regular resources and non-resource URLs");
        }
    }
}

impl Strategy for Role {
    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        check_path_segment(name)
    }

    fn validate(&self, role: &Field, problems: &mut Problems) {
        role.each("rules").for_each(|rule| self.validate_rule(&rule, problems));
        if let Some(aggregation) = role.present("aggregationRule") {
            if aggregation["clusterRoleSelectors"].items().is_empty() {
                problems.missing(&aggregation.at("clusterRoleSelectors"), "an aggregationRule needs a selector");
            }
            aggregation.each("clusterRoleSelectors").for_each(|selector| label_selector(&selector, problems));
        }
    }

    fn creates_on_update(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Created At", |role, _| role["metadata"]["creationTimestamp"].clone()).declared_as("date"),
            ]
        }
    }
}

pub struct Binding {
    pub namespaced: bool,
}

impl Strategy for Binding {
    fn default(&self, binding: &mut Value) {
        let default_group = |holder: &mut Value| {
            if holder["apiGroup"].text().is_empty() {
                holder.set("apiGroup", RBAC_GROUP);
            }
        };
        default_group(&mut binding["roleRef"]);
        let is_named = |subject: &&mut Value| ["User", "Group"].contains(&subject["kind"].text());
        binding.items_in("subjects").iter_mut().filter(is_named).for_each(default_group);
    }

    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        check_path_segment(name)
    }

    fn validate(&self, binding: &Field, problems: &mut Problems) {
        problems.one_of(&binding.at("roleRef.apiGroup"), &[RBAC_GROUP]);
        problems.one_of(
            &binding.at("roleRef.kind"),
            if self.namespaced { &["Role", "ClusterRole"] } else { &["ClusterRole"] },
        );
        problems.required_text(&binding.at("roleRef.name"), check_path_segment);
        for subject in binding.each("subjects") {
            let (name, group) = (subject.at("name"), subject.at("apiGroup"));
            match subject["kind"].text() {
                "ServiceAccount" => {
                    problems.required_text(&name, check_subdomain);
                    problems.one_of(&group, &[""]);
                    if !self.namespaced {
                        problems.required(&subject.at("namespace"));
                    }
                }
                "User" | "Group" => {
                    problems.required(&name);
                    problems.one_of(&group, &[RBAC_GROUP]);
                }
                _ => {
                    problems.required(&name);
                    problems.one_of(&subject.at("kind"), &["ServiceAccount", "User", "Group"]);
                }
            }
        }
    }

    fn validate_update(&self, binding: &Field, old: &Value, problems: &mut Problems) {
        if binding["roleRef"] != old["roleRef"] {
            problems.invalid(&binding.at("roleRef"), "cannot change roleRef");
        }
    }

    fn creates_on_update(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Role", |it, _| {
                    format!("{}/{}", it["roleRef"]["kind"].text(), it["roleRef"]["name"].text()).into()
                }),
                Column::AGE,
                Column::wide("Users", |binding, _| subjects(binding, "User")),
                Column::wide("Groups", |binding, _| subjects(binding, "Group")),
                Column::wide("ServiceAccounts", |binding, _| subjects(binding, "ServiceAccount")),
            ]
        }
    }
}

fn subjects(binding: &Value, kind: &str) -> Value {
    let show = |subject: &Value| match kind {
        "ServiceAccount" => format!("{}/{}", subject["namespace"].text(), subject["name"].text()),
        _ => subject["name"].text().into(),
    };
    let of_kind = binding["subjects"].items().iter().filter(|subject| subject["kind"] == kind);
    of_kind.map(show).collect::<Vec<_>>().join(", ").into()
}
