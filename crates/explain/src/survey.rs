//! All that is wrong, grouped by cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use berth_api::resource::*;
use berth_api::{Key, Object};

use crate::inquiry::Inquiry;
use crate::{Cause, Finding, Group, Problem, Survey};

/// Numerous, and with nothing to say unless they are being deleted.
const INERT: [&str; 13] = [
    CONFIG_MAPS,
    SECRETS,
    LEASES,
    ENDPOINTS,
    ENDPOINT_SLICES,
    CONTROLLER_REVISIONS,
    SERVICE_ACCOUNTS,
    ROLES,
    ROLE_BINDINGS,
    CLUSTER_ROLES,
    CLUSTER_ROLE_BINDINGS,
    IP_ADDRESSES,
    NAMESPACES,
];

impl Inquiry<'_> {
    pub fn survey(mut self, namespace: Option<&str>) -> Survey {
        let mut findings = self.everything_wrong(namespace);
        // Without these, finding nothing says little.
        for resource in [NODES, PODS].into_iter().filter(|resource| !self.snapshot.knows(resource)) {
            self.knows(resource, "");
        }
        let itself = namespace.and_then(|name| self.view.get(&Key::namespace(name))).filter(|it| it.is_deleting());
        findings.extend(itself.map(|it| self.follow(&it.key)).unwrap_or_default());
        let mut by_root = BTreeMap::<(Cause, Key), (Finding, BTreeSet<_>)>::new();
        for finding in findings {
            let (best, affected) =
                by_root.entry(self.root_of(&finding)).or_insert_with(|| (finding.clone(), BTreeSet::new()));
            affected.extend(finding.chain.first().map(|link| link.object.clone()));
            if (finding.verdict, finding.chain.len()) > (best.verdict, best.chain.len()) {
                *best = finding;
            }
        }
        let mut by_cause = BTreeMap::<Cause, Vec<Problem>>::new();
        for ((cause, _), (finding, affected)) in by_root {
            by_cause.entry(cause).or_default().push(Problem { finding, affected: affected.into_iter().collect() });
        }
        let mut groups: Vec<_> = by_cause.into_iter().map(|(cause, problems)| Group { cause, problems }).collect();
        for group in &mut groups {
            group.problems.sort_by_key(|problem| Reverse((problem.finding.verdict, problem.affected.len())));
        }
        groups.sort_by_key(|group| Reverse(group.problems.first().map(|problem| problem.finding.verdict)));
        Survey { groups, unknowns: self.unknowns.into_iter().collect() }
    }

    pub fn everything_wrong(&mut self, namespace: Option<&str>) -> Vec<Finding> {
        let (view, snapshot) = (self.view, self.snapshot);
        let in_scope = |object: &Object| namespace.is_none_or(|name| object.key.namespace == name);
        let mut findings = Vec::new();
        for object in snapshot.objects.iter().filter(|object| in_scope(object)) {
            let is_worth_asking = match object.key.resource.as_str() {
                PODS | EVENTS => false,
                _ if object.is_deleting() => true,
                // Their owners speak for them.
                REPLICA_SETS | JOBS => self.controller_of(object).is_none(),
                resource => !INERT.contains(&resource),
            };
            if is_worth_asking {
                findings.extend(self.follow(&object.key));
            }
        }
        let pods =
            snapshot.all(PODS).iter().filter(|object| in_scope(object)).filter_map(|object| view.pod(&object.key));
        // A Job says whether its failed pods matter.
        let pods = pods.filter(|pod| pod.is_deleting() || pod.controller().is_none_or(|owner| owner.kind != "Job"));
        findings.extend(self.among(pods));
        findings.retain(|finding| finding.cause != Cause::NoStatus);
        findings
    }
}
