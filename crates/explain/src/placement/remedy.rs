//! The smallest changes after which a pod fits. The scheduler checks each one.

use berth_api::{JsonExt, Labels, Requirement, Selector, taint_key};
use berth_view::{Node, Pod, Rejection, Rejections};
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::Trial;
use super::change::{Change, REQUIRED};
use crate::Fix;
use crate::inquiry::Inquiry;
use crate::node::uncordon;
use crate::words::quoted;

const MAX_CHANGES: usize = 5;

/// Changes that together let the pod onto `node`.
pub struct Remedy {
    pub changes: Vec<Change>,
    pub node: SmolStr,
}

impl Inquiry<'_> {
    /// Takes away the obstacles on one node, one after another, until the pod fits there or anywhere.
    pub(super) fn remedy(
        &mut self,
        pod: &Pod,
        value: &Value,
        node: &SmolStr,
        rejections: &Rejections,
    ) -> Option<Remedy> {
        let (mut value, mut changes, mut rejection) = (value.clone(), Vec::new(), rejections.0.get(node)?.clone());
        'obstacles: while changes.len() < MAX_CHANGES {
            for change in self.changes_for(pod, &value["spec"], node, &rejection) {
                let mut changed = value.clone();
                change.apply(&mut changed["spec"]);
                match self.trial(&changed) {
                    Trial::Fits(found) => {
                        changes.push(change);
                        let is_mended = changes.iter().any(|change| matches!(change, Change::Mend(_)));
                        // Mending was tried as a toleration, which opens every node in that state.
                        let is_same = !is_mended || rejections.0.get(&found) == rejections.0.get(node);
                        return is_same.then_some(Remedy { changes, node: found });
                    }
                    Trial::Rejected(next) if next.0.get(node) != Some(&rejection) => {
                        (value, rejection) = (changed, next.0.get(node)?.clone());
                        changes.push(change);
                        continue 'obstacles;
                    }
                    _ => {}
                }
            }
            break;
        }
        None
    }

    /// The mildest first.
    fn changes_for(&mut self, pod: &Pod, spec: &Value, node: &SmolStr, rejection: &Rejection) -> Vec<Change> {
        match rejection {
            Rejection::Cordoned => vec![Change::uncordon()],
            Rejection::Taint(taint) => vec![Change::for_taint(taint)],
            Rejection::NodeSelector => {
                let unmet = self.view.node(node).map(|node| unmet_rules(spec, node)).unwrap_or_default();
                vec![Change::Unselect(unmet.into_iter().map(|rule| rule.key).collect())]
            }
            Rejection::HostPort(port) if !spec["hostNetwork"].flag() => vec![Change::DropHostPort(*port)],
            Rejection::Insufficient(resource) if resource != "pods" => {
                vec![Change::lower(spec, resource, pod.shape.requests.get(resource), self.free(node, resource))]
            }
            Rejection::Spread(key) => vec![Change::HonourTaints(key.clone()), Change::SoftenSpread(key.clone())],
            Rejection::MissingTopologyLabel(key) => vec![Change::SoftenSpread(key.clone())],
            Rejection::PodAffinity => vec![Change::Prefer("podAffinity")],
            Rejection::PodAntiAffinity => vec![Change::Prefer("podAntiAffinity")],
            _ => Vec::new(),
        }
    }

    pub(super) fn as_fix(&self, pod: &Pod, Remedy { changes, node }: &Remedy) -> Fix {
        let mut clauses = changes.iter().map(|change| change.describe(node)).collect::<Vec<_>>().join(", and ");
        clauses.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        let (on_node, on_pod): (Vec<_>, Vec<_>) = changes.iter().partition(|change| matches!(change, Change::Mend(_)));
        let is_cordon =
            |change: &&Change| matches!(change, Change::Mend(taint) if taint.key == taint_key::UNSCHEDULABLE);
        let mut commands: Vec<_> = on_node.iter().map(|change| is_cordon(change).then(|| uncordon(node))).collect();
        let edit = || self.command_for(pod, &on_pod).map(|edit| self.with_replacement(pod, edit));
        commands.extend((!on_pod.is_empty()).then(edit));
        let command = commands.into_iter().collect::<Option<Vec<_>>>().map(|commands| commands.join(" && "));
        let place = if on_node.is_empty() { format!("on node {node}") } else { "there".into() };
        Fix { text: format!("{clauses}: it then fits {place}."), command }
    }

    fn command_for(&self, pod: &Pod, changes: &[&Change]) -> Option<String> {
        let template = self.template(pod).filter(|template| template.is_editable())?;
        let before = template.spec();
        if let [Change::Lower { resource, containers, .. }] = changes
            && let [(name, amount)] = &containers[..]
            && ["cpu", "memory"].contains(&resource.as_str())
            && before["containers"].items().iter().any(|container| container["name"] == name.as_str())
        {
            return Some(format!(
                "{} -c {} --requests={resource}={amount}",
                template.reference.kubectl("set resources"),
                quoted(name)
            ));
        }
        let mut after = before.clone();
        changes.iter().for_each(|change| change.apply(&mut after));
        let mut operations = serde_json::to_value(json_patch::diff(&before, &after)).ok()?;
        for operation in operations.as_array_mut()? {
            operation.set("path", format!("{}{}", template.pointer(), operation["path"].text()));
        }
        // Admission, not the template, may have put the obstacle there.
        (before != after).then(|| template.reference.amend(operations))
    }
}

/// The rules of the node selector, and of the nearest term of the node affinity, that a node does not meet.
pub fn unmet_rules(spec: &Value, node: &Node) -> Vec<Requirement> {
    let rules = |list: &Value| Vec::<Requirement>::deserialize(list).unwrap_or_default();
    let unmet_labels =
        |rules: Vec<Requirement>| rules.into_iter().filter(|rule| !rule.accepts(node.labels.get(&rule.key)));
    let unmet_in = |term: &Value| -> Vec<_> {
        let fields = rules(&term["matchFields"]).into_iter().filter(|rule| !rule.accepts(Some(&node.name)));
        unmet_labels(rules(&term["matchExpressions"])).chain(fields).collect()
    };
    let terms = spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].items();
    let selector = Selector::exactly(&Labels::deserialize(&spec["nodeSelector"]).unwrap_or_default());
    unmet_labels(selector.0).chain(terms.iter().map(unmet_in).min_by_key(Vec::len).unwrap_or_default()).collect()
}
