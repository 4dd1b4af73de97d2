//! Node.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{JsonExt, Time, check_label_key, check_label_value, find_condition, taint_key};
use serde_json::{Value, json};

use super::checks::*;
use super::ip::{self, Block};
use crate::strategy::Strategy;
use crate::table::{Column, text_or};
use crate::validate::{Field, Problems};

pub struct Node;

impl Strategy for Node {
    fn default(&self, node: &mut Value) {
        let capacity = node["status"]["capacity"].take();
        node["status"].or_set("allocatable", capacity.clone());
        node["status"].set("capacity", capacity);
        round_amounts(&mut node["status"], &["capacity", "allocatable"]);
        let spec = &mut node["spec"];
        // Where the two disagree, an old client has changed the old field.
        match spec.get("podCIDR").cloned() {
            Some(cidr) if cidr != spec["podCIDRs"][0] => spec.set("podCIDRs", vec![cidr]),
            _ => spec.set("podCIDR", spec["podCIDRs"][0].clone()),
        }
    }

    fn prepare(&self, node: &mut Value, old: Option<&Value>, now: Time) {
        let identity = |taint: &Value| ["key", "value", "effect"].map(|field| taint[field].text().to_owned());
        let not_ready = json!({"key": taint_key::NOT_READY, "effect": "NoSchedule"});
        let spec = &mut node["spec"];
        spec.unset("configSource");
        if old.is_none() && !spec["taints"].items().iter().any(|taint| identity(taint) == identity(&not_ready)) {
            spec.push_to("taints", not_ready);
        }
        // Tolerations run from `timeAdded`, so it must exist, and survive a client that sends the list without it.
        let earlier = old.map_or(&[][..], |old| old["spec"]["taints"].items());
        let added: BTreeMap<_, _> = earlier.iter().map(|taint| (identity(taint), &taint["timeAdded"])).collect();
        for taint in spec.items_in("taints").iter_mut().filter(|taint| taint["effect"] == "NoExecute") {
            taint.or_set("timeAdded", added.get(&identity(taint)).and_then(|time| Time::of(time)).unwrap_or(now));
        }
    }

    fn validate(&self, node: &Field, problems: &mut Problems) {
        let mut seen = BTreeSet::new();
        // Kubernetes reports taints under this path.
        for taint in node.each("spec.taints").map(|it| Field { path: it.path.replace("spec", "metadata"), ..it }) {
            problems.text(&taint.at("key"), check_label_key);
            problems.text(&taint.at("value"), check_label_value);
            problems.required_one_of(&taint.at("effect"), &["NoSchedule", "PreferNoSchedule", "NoExecute"]);
            if !seen.insert(format!("{} {}", taint["key"], taint["effect"])) {
                problems.duplicate(&taint);
            }
        }
        for cidr in node.each("spec.podCIDRs") {
            Block::check(&cidr, problems);
        }
        let cidrs = node.at("spec.podCIDRs");
        if !ip::is_one_of_each_family(&texts(&cidrs)) {
            problems.invalid(&cidrs, "may have no more than one block of each family");
        }
        check_amounts(node, problems);
    }

    fn validate_update(&self, node: &Field, old: &Value, problems: &mut Problems) {
        for name in ["podCIDRs", "providerID"] {
            if !old["spec"][name].is_null() && node["spec"][name] != old["spec"][name] {
                problems.forbidden(&node.at("spec").at(name), "cannot be changed once it is set");
            }
        }
        sealed(node, old, &["spec.externalID"], problems);
    }

    fn validate_status(&self, node: &Field, _old: &Value, problems: &mut Problems) {
        check_amounts(node, problems);
        distinct(node.each("status.addresses"), Value::to_string, problems);
    }

    fn keeps_status_on_create(&self) -> bool {
        true
    }

    fn columns(&self) -> &'static [Column] {
        const {
            &[
                Column::NAME,
                Column::new("Status", |node, _| state(node).into()),
                Column::new("Roles", |node, _| text_or(&roles(node).into(), "<none>")),
                Column::AGE,
                Column::new("Version", |node, _| node["status"]["nodeInfo"]["kubeletVersion"].text().into()),
                Column::wide("Internal-IP", |node, _| address(node, "InternalIP")),
                Column::wide("External-IP", |node, _| address(node, "ExternalIP")),
                Column::wide("OS-Image", |node, _| info(node, "osImage")),
                Column::wide("Kernel-Version", |node, _| info(node, "kernelVersion")),
                Column::wide("Container-Runtime", |node, _| info(node, "containerRuntimeVersion")),
            ]
        }
    }
}

fn check_amounts(node: &Field, problems: &mut Problems) {
    for list in [node.at("status.capacity"), node.at("status.allocatable")] {
        for (name, value) in list.entries() {
            let amount = Field { value, path: format!("{}.{name}", list.path) };
            non_negative_amount(&amount, problems);
            if (name == "pods" || is_extended_resource(name)) && nanos(value).is_some_and(|it| it % 1_000_000_000 != 0)
            {
                problems.invalid(&amount, "must be an integer");
            }
        }
    }
}

fn state(node: &Value) -> String {
    let readiness = match find_condition(&node["status"], "Ready")["status"].as_str() {
        Some("True") => "Ready",
        Some(_) => "NotReady",
        None => "Unknown",
    };
    format!("{readiness}{}", if node["spec"]["unschedulable"].flag() { ",SchedulingDisabled" } else { "" })
}

fn roles(node: &Value) -> String {
    let labels = node["metadata"]["labels"].entries();
    let roles = labels.filter_map(|(key, value)| match key.as_str() {
        "kubernetes.io/role" => value.as_str().filter(|role| !role.is_empty()),
        _ => key.strip_prefix("node-role.kubernetes.io/"),
    });
    Vec::from_iter(roles.collect::<BTreeSet<_>>()).join(",")
}

fn address(node: &Value, kind: &str) -> Value {
    let found = node["status"]["addresses"].items().iter().find(|address| address["type"] == kind);
    found.map_or("<none>", |address| address["address"].text()).into()
}

fn info(node: &Value, field: &str) -> Value {
    text_or(&node["status"]["nodeInfo"][field], "<unknown>")
}
