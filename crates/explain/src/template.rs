//! Where a pod's spec comes from, and so where a fix belongs.

use std::sync::Arc;

use berth_api::resource::*;
use berth_api::{Key, Labels, Object};
use berth_view::revision_in;
use serde::Deserialize;
use serde_json::Value;
use std::rc::Rc;

use crate::Reference;
use crate::inquiry::Inquiry;

const WORKLOADS: [&str; 7] =
    [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, REPLICA_SETS, REPLICATION_CONTROLLERS, CRON_JOBS, JOBS];

pub struct Template<'a> {
    object: &'a Arc<Object>,
    /// The pod's own controller.
    parent: Option<&'a Arc<Object>>,
    pub reference: Reference,
}

impl Template<'_> {
    /// The JSON pointer of the pod's spec.
    pub fn pointer(&self) -> &'static str {
        match self.reference.resource.as_str() {
            PODS => "/spec",
            CRON_JOBS => "/spec/jobTemplate/spec/template/spec",
            _ => "/spec/template/spec",
        }
    }

    pub fn spec(&self) -> Value {
        self.object.content().pointer(self.pointer()).cloned().unwrap_or_default()
    }

    /// Names a field of the pod's spec, in the object that a user would edit.
    pub fn field(&self, path: &str) -> String {
        let path = format!("{}.{path}", self.pointer()[1..].replace('/', "."));
        match self.reference.resource.as_str() {
            PODS => path,
            _ => format!("{path} of {} {}", self.reference.kind, self.reference.name),
        }
    }

    /// Whether editing it brings new pods. Pods and Jobs must be made again instead.
    pub fn is_editable(&self) -> bool {
        matches!(self.reference.resource.as_str(), DEPLOYMENTS | STATEFUL_SETS | DAEMON_SETS | CRON_JOBS)
            && !self.is_newer_than_pod()
    }

    /// A change that was worked out for an old pod would overwrite what the user has set since.
    fn is_newer_than_pod(&self) -> bool {
        let revision = |object: &Object| revision_in(&object.content());
        self.parent.is_some_and(|set| set.key.resource == REPLICA_SETS && revision(set) < revision(self.object))
    }
}

impl<'a> Inquiry<'a> {
    pub fn controller_of(&self, object: &Object) -> Option<&'a Arc<Object>> {
        let owner = object.controller()?;
        // Trying each workload is cheaper than finding the kind by its name.
        let mut candidates =
            WORKLOADS.iter().filter_map(|resource| self.view.get(&object.key.sibling(resource, owner.name.clone())));
        candidates.find(|candidate| candidate.uid == owner.uid)
    }

    /// The outermost built-in workload that the object belongs to, or else the object.
    pub fn workload_of<'o>(&self, object: &'o Arc<Object>) -> &'o Arc<Object>
    where
        'a: 'o,
    {
        let parent = self.controller_of(object).unwrap_or(object);
        self.controller_of(parent).unwrap_or(parent)
    }

    pub fn template(&self, object: &Object) -> Option<Template<'a>> {
        let parent = self.controller_of(object);
        let object = self.workload_of(self.view.get(&object.key)?);
        Some(Template { object, parent, reference: self.refer(&object.key) })
    }

    /// A StatefulSet replaces no pod that is unready, so an edit of its template alone cures nothing.
    pub fn with_replacement(&self, pod: &Object, edit: String) -> String {
        match self.controller_of(pod).is_some_and(|owner| owner.key.resource == STATEFUL_SETS) {
            true => format!("{edit} && {}", self.refer(&pod.key).kubectl("delete")),
            false => edit,
        }
    }

    /// Names a field of the spec of a pod, or of a workload's pods.
    pub fn field(&self, object: &Object, path: &str) -> String {
        self.template(object).map_or_else(|| format!("spec.{path}"), |template| template.field(path))
    }

    /// The workloads of a namespace that have no other above them, each with the labels of its pods.
    pub fn templates_in(&mut self, namespace: &str) -> Rc<[(Key, Labels)]> {
        if let Some(known) = self.templates.get(namespace) {
            return known.clone();
        }
        let workloads = WORKLOADS.iter().flat_map(|resource| self.view.list(resource, namespace));
        let labelled = |object: &Arc<Object>| {
            let labels = Labels::deserialize(&object.content()["spec"]["template"]["metadata"]["labels"]);
            Some((object.key.clone(), labels.ok()?))
        };
        let found: Rc<[_]> = workloads.filter(|it| self.controller_of(it).is_none()).filter_map(labelled).collect();
        self.templates.insert(namespace.into(), found.clone());
        found
    }
}
