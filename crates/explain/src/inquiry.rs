//! One question: the objects it has looked at, and what it could not learn.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use berth_api::resource::*;
use berth_api::{JsonExt, Key, Labels, Object, Time, find_condition};
use berth_snapshot::{Origin, Snapshot};
use berth_view::View;
use serde_json::Value;
use smol_str::SmolStr;

use crate::events::Events;
use crate::words::{closest, span};
use crate::{Answer, Cause, Explainer, Finding, Reference, Verdict, fleet, placement, storage};

/// How long an ordinary step may take before it is called stuck.
const PATIENCE_SECONDS: i64 = 60;
const MAX_CHAIN: usize = 16;
const MAX_FINDINGS: usize = 5;

pub struct Inquiry<'a> {
    pub explainer: &'a Explainer,
    pub snapshot: &'a Snapshot,
    pub view: &'a View,
    pub now: Time,
    pub events: Events<'a>,
    pub placement: placement::Memory,
    pub storage: storage::Memory<'a>,
    /// By namespace, each workload with the labels that it gives its pods.
    pub templates: BTreeMap<SmolStr, Rc<[(Key, Labels)]>>,
    /// By label, the values that nodes have.
    pub domains: BTreeMap<&'static str, BTreeSet<&'a SmolStr>>,
    pub unknowns: BTreeSet<String>,
    followed: BTreeMap<Key, Vec<Finding>>,
    /// Objects can wait for each other in a circle.
    path: Vec<Key>,
}

/// The object being examined.
pub struct Subject<'a> {
    pub object: &'a Arc<Object>,
    pub value: Value,
    pub reference: Reference,
}

/// The state of an object, and what is behind it. Without findings it is healthy.
pub struct Report {
    pub state: String,
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn new(state: impl Into<String>, findings: impl IntoIterator<Item = Finding>) -> Self {
        Self { state: state.into(), findings: findings.into_iter().collect() }
    }

    pub fn healthy(state: impl Into<String>) -> Self {
        Self::new(state, [])
    }
}

impl Subject<'_> {
    pub fn spec(&self) -> &Value {
        &self.value["spec"]
    }

    pub fn status(&self) -> &Value {
        &self.value["status"]
    }

    pub fn annotation(&self, name: &str) -> &str {
        self.value["metadata"]["annotations"][name].text()
    }

    pub fn condition(&self, kind: &str) -> &Value {
        find_condition(self.status(), kind)
    }

    /// The condition, if it has this status.
    pub fn when(&self, kind: &str, status: &str) -> Option<&Value> {
        Some(self.condition(kind)).filter(|condition| condition["status"] == status)
    }
}

impl Deref for Subject<'_> {
    type Target = Object;

    fn deref(&self) -> &Object {
        self.object
    }
}

impl<'a> Inquiry<'a> {
    pub fn new(explainer: &'a Explainer) -> Self {
        let Explainer { snapshot, view, .. } = explainer;
        let (placement, storage, templates, domains, unknowns, followed, path) = Default::default();
        let (now, events) = (snapshot.captured, Events::new(snapshot));
        Self {
            explainer,
            snapshot,
            view,
            now,
            events,
            placement,
            storage,
            templates,
            domains,
            unknowns,
            followed,
            path,
        }
    }

    pub fn answer(mut self, key: &Key) -> Option<Answer> {
        let subject = self.subject(key)?;
        let Report { state, findings } = self.examine(&subject);
        let mut findings = self.distinct(findings);
        if findings.len() > MAX_FINDINGS {
            let more = findings.split_off(MAX_FINDINGS).len();
            self.unknowns
                .insert(format!("Only the gravest findings are shown; `berth why` alone lists the other {more}."));
        }
        let object = subject.reference;
        let verdict = findings.first().map_or(Verdict::Healthy, |finding| finding.verdict);
        let summary = match verdict {
            Verdict::Healthy => format!("{object} is healthy: it {state}"),
            _ => format!("{object} {state}"),
        };
        Some(Answer { object, verdict, summary, findings, unknowns: self.unknowns.into_iter().collect() })
    }

    /// What is wrong with another object. Each chain starts there.
    pub fn follow(&mut self, key: &Key) -> Vec<Finding> {
        if let Some(known) = self.followed.get(key) {
            return known.clone();
        }
        if self.path.contains(key) || self.path.len() >= MAX_CHAIN {
            return Vec::new();
        }
        let Some(subject) = self.subject(key) else { return Vec::new() };
        let findings = self.examine(&subject).findings;
        let findings = self.distinct(findings);
        self.followed.insert(key.clone(), findings.clone());
        findings
    }

    /// Like `follow`, for several objects, and without what cannot be what another waits for.
    pub fn blockers<'k>(&mut self, keys: impl IntoIterator<Item = &'k Key>) -> Vec<Finding> {
        keys.into_iter().flat_map(|key| self.follow(key)).filter(Finding::holds_up).collect()
    }

    fn examine(&mut self, subject: &Subject) -> Report {
        self.path.push(subject.key.clone());
        let Report { state, findings } = match subject.key.resource.as_str() {
            PODS => self.pod(subject),
            NAMESPACES => self.namespace(subject),
            MACHINES => self.machine(subject),
            _ if subject.is_deleting() => self.deletion(subject),
            NODES => self.node(subject),
            DEPLOYMENTS => self.deployment(subject),
            REPLICA_SETS | REPLICATION_CONTROLLERS => self.replica_set(subject),
            STATEFUL_SETS => self.stateful_set(subject),
            DAEMON_SETS => self.daemon_set(subject),
            JOBS => self.job(subject),
            CRON_JOBS => self.cron_job(subject),
            AUTOSCALERS => self.autoscaler(subject),
            BUDGETS => self.budget(subject),
            RESOURCE_QUOTAS => self.quota(subject),
            PERSISTENT_VOLUME_CLAIMS => self.claim(subject),
            PERSISTENT_VOLUMES => self.volume(subject),
            SERVICES => self.service(subject),
            ENDPOINTS | ENDPOINT_SLICES => self.endpoints(subject),
            INGRESSES => self.ingress(subject),
            VALIDATING_WEBHOOKS | MUTATING_WEBHOOKS => self.webhooks(subject),
            MACHINE_SETS => self.machine_set(subject),
            MACHINE_CONFIG_POOLS => self.pool(subject),
            CLUSTER_VERSIONS => self.cluster_version(subject),
            fleet::CLUSTER_OPERATORS => self.cluster_operator(subject),
            _ => self.any_kind(subject),
        };
        self.path.pop();
        let findings = findings.into_iter().map(|finding| finding.under(subject.reference.clone(), &state)).collect();
        Report { state, findings }
    }

    /// One finding for each root, the gravest first.
    fn distinct(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        findings.sort_by_key(|finding| Reverse(finding.verdict));
        let mut seen = BTreeSet::new();
        findings.retain(|finding| seen.insert(self.root_of(finding)));
        findings
    }

    /// Replicas that fail alike have one root.
    pub fn root_of(&self, finding: &Finding) -> (Cause, Key) {
        let key = finding.chain.last().map(|link| link.object.key()).unwrap_or_default();
        let pod = self.view.get(&key).filter(|_| key.resource == PODS);
        (finding.cause, pod.map_or(key, |pod| self.workload_of(pod).key.clone()))
    }

    pub fn subject(&self, key: &Key) -> Option<Subject<'a>> {
        let object = self.snapshot.get(key)?;
        Some(Subject { object, value: object.content(), reference: self.refer(key) })
    }

    pub fn refer(&self, key: &Key) -> Reference {
        let Key { resource, namespace, name } = key.clone();
        let known = self.view.kinds.by_resource(&resource).map(|kind| kind.kind.clone());
        let kind = known.or_else(|| Some(self.view.get(key)?.type_meta().1.into())).unwrap_or(resource.clone());
        Reference { kind, resource, namespace, name }
    }

    /// Whether that list was captured. If not, the answer says so.
    pub fn knows(&mut self, resource: &str, namespace: &str) -> bool {
        let is_known = self.snapshot.knows_in(resource, namespace);
        if !is_known {
            self.unknowns.insert(format!("The list of {resource} was not captured."));
        }
        is_known
    }

    /// Whether the object is known not to exist.
    pub fn lacks(&mut self, key: &Key) -> bool {
        self.view.get(key).is_none() && self.knows(&key.resource, &key.namespace)
    }

    /// The finding for an object that `field` names, and that does not exist.
    pub fn missing(&self, cause: Cause, key: &Key, field: &str) -> Finding {
        let object = self.refer(key);
        if self.view.get(key).is_some() {
            return Finding::at(cause, object, "was missing, and exists now").waiting_if(true);
        }
        let names = self.view.list(&key.resource, &key.namespace).map(|other| other.key.name.as_str());
        let fix = match closest(&key.name, names) {
            Some(name) => format!("Change {field} to {name}, which exists, or create the {}.", object.kind),
            None => format!("Create the {}, or change {field}.", object.kind),
        };
        let namesakes = self.snapshot.all(&key.resource).iter().filter(|other| other.key.name == key.name);
        let elsewhere = namesakes.map(|other| format!("namespace {} has one of that name", other.key.namespace));
        Finding::at(cause, object, "does not exist").citing(elsewhere.take(1)).fix(fix)
    }

    pub fn is_recent(&self, time: Time) -> bool {
        self.now < time.plus_seconds(PATIENCE_SECONDS)
    }

    pub fn age(&self, time: Time) -> String {
        span(self.now.since(time))
    }

    pub fn is_upstream(&self) -> bool {
        self.snapshot.origin == Origin::Kubernetes
    }
}

impl Finding {
    pub(crate) fn holds_up(&self) -> bool {
        self.verdict > Verdict::Warning
            || matches!(self.cause, Cause::Paused | Cause::Suspended | Cause::OtherScheduler | Cause::NotCaptured)
    }
}
