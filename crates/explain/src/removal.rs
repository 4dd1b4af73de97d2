//! Objects that are being deleted, namespaces among them.

use berth_api::resource::*;
use berth_api::{JsonExt, Key};
use berth_view::storage::Volume;
use serde_json::json;

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, list};
use crate::{Cause, Finding};

/// So many of the objects that must go first are examined.
const MAX_LEFTOVERS: usize = 200;

impl Inquiry<'_> {
    pub fn deletion(&mut self, subject: &Subject) -> Report {
        let mut findings: Vec<_> =
            (0..subject.finalizers.len()).flat_map(|index| self.finalizer(subject, index)).collect();
        if findings.is_empty() {
            findings.push(Finding::new(Cause::InProgress, "nothing holds it").waiting_if(true));
        }
        Report::new("is being deleted", findings)
    }

    /// What the finalizer at `index` waits for, if Kubernetes defines it, or else the finalizer itself.
    pub fn finalizer(&mut self, subject: &Subject, index: usize) -> Vec<Finding> {
        let (view, name) = (self.view, subject.finalizers[index].as_str());
        let behind = match name {
            "foregroundDeletion" => self.blockers(
                view.dependents(&subject.uid).filter(|it| it.is_deleting()).map(|it| &it.key).take(MAX_LEFTOVERS),
            ),
            "customresourcecleanup.apiextensions.k8s.io" => {
                self.blockers(self.snapshot.all(&subject.key.name).iter().map(|it| &it.key).take(MAX_LEFTOVERS))
            }
            "kubernetes.io/pvc-protection" => self.claim_users(&subject.key),
            "kubernetes.io/pv-protection" => self.volume_user(subject),
            _ => Vec::new(),
        };
        if !behind.is_empty() {
            return behind;
        }
        let since = subject.deletion.unwrap_or(self.now);
        let path = format!("/metadata/finalizers/{index}");
        let removal = json!([{"op": "test", "path": path, "value": name}, {"op": "remove", "path": path}]);
        let finding = Finding::new(Cause::Finalizer, format!("the finalizer {name} has not been removed"))
            .citing([format!("it was due to go {} ago", self.age(since))])
            .citing(
                self.events
                    .of(subject)
                    .latest(&["FailedDelete", "VolumeFailedDelete", "DeleteFailed"])
                    .map(|it| it.line()),
            )
            .fix(format!("Check the controller that owns {name}: it has clean-up to do."))
            .fix_by("If that controller is gone for good, skip its clean-up.", subject.reference.amend(removal));
        vec![finding]
    }

    fn claim_users(&mut self, claim: &Key) -> Vec<Finding> {
        let users = self.users_of(claim).into_iter().filter(|pod| pod.node.is_some());
        let explain = |pod: &std::sync::Arc<berth_view::Pod>| match pod.is_deleting() {
            true => self.follow(&pod.key),
            false => {
                let user = self.refer(&pod.key);
                let workload = self.refer(&self.workload_of(&pod.object).key);
                let finding = Finding::at(Cause::ClaimInUse, user.clone(), "still uses it");
                vec![match workload == user {
                    true => finding.fix_by("Delete the pod.", user.kubectl("delete")),
                    false => finding.fix_by(
                        format!("Delete the pod; {workload} will then need another claim."),
                        user.kubectl("delete"),
                    ),
                }]
            }
        };
        users.flat_map(explain).collect()
    }

    fn volume_user(&mut self, subject: &Subject) -> Vec<Finding> {
        let Some(claim) = Volume::of(subject.object).claim().and_then(|key| self.view.get(&key)) else {
            return Vec::new();
        };
        if claim.is_deleting() {
            return self.follow(&claim.key);
        }
        let claim = self.refer(&claim.key);
        vec![
            Finding::at(Cause::ClaimInUse, claim.clone(), "is still bound to it")
                .fix_by("Delete the claim.", claim.kubectl("delete")),
        ]
    }

    pub fn namespace(&mut self, subject: &Subject) -> Report {
        let name = subject.key.name.as_str();
        if !subject.is_deleting() {
            let findings = self.everything_wrong(Some(name));
            let state = if findings.is_empty() { "is active, and nothing in it is wrong" } else { "has trouble in it" };
            return Report::new(state, findings);
        }
        let (view, snapshot) = (self.view, self.snapshot);
        let left = snapshot.objects.iter().filter(|object| object.key.namespace == name && object.is_deleting());
        let mut findings = self.blockers(left.map(|object| &object.key).take(MAX_LEFTOVERS));
        // It cannot be emptied while any API fails to list its kinds.
        if let Some(failure) = subject.when("NamespaceDeletionDiscoveryFailure", "True") {
            let apis = self.blockers(view.list(API_SERVICES, "").map(|object| &object.key));
            findings.extend(apis.into_iter().map(|finding| {
                let removal = finding.chain.first().map(|link| link.object.kubectl("delete"));
                finding
                    .citing([words::condition(failure)])
                    .fix_by("If that API is gone for good, unregister it.", removal)
            }));
        }
        findings.extend((0..subject.finalizers.len()).flat_map(|index| self.finalizer(subject, index)));
        if findings.is_empty() {
            findings.push(self.unseen_content(subject));
        }
        Report::new("is being deleted", findings)
    }

    /// What holds a namespace, going by its own record.
    fn unseen_content(&self, subject: &Subject) -> Finding {
        let holding: Vec<_> =
            subject.status()["conditions"].items().iter().filter(|it| it["status"] == "True").collect();
        let foreign: Vec<_> =
            subject.spec()["finalizers"].items().iter().map(JsonExt::text).filter(|it| *it != "kubernetes").collect();
        let finding = if subject.when("NamespaceFinalizersRemaining", "True").is_some() {
            Finding::new(Cause::Finalizer, "objects in it have finalizers")
                .fix("Check the controllers that own those finalizers.")
        } else if let Some(first) = holding.first() {
            Finding::new(Cause::ConditionFailing, words::condition(first)).fix("Remove what the condition names.")
        } else if !foreign.is_empty() {
            Finding::new(Cause::Finalizer, format!("spec.finalizers has {}", list(foreign)))
                .fix("Check the controller that owns it.")
        } else {
            self.silent_controller("its content is yet to be removed", subject.deletion.unwrap_or(self.now))
        };
        finding.citing(holding.into_iter().map(words::condition))
    }
}
