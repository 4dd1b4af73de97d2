//! Services, and what sends traffic to them.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_api::network::SERVICE_NAME_LABEL;
use berth_api::resource::*;
use berth_api::{JsonExt, Key, Labels, Selector};
use berth_view::Pod;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{self, count, list};
use crate::{Cause, Finding, Verdict};

impl Inquiry<'_> {
    pub fn service(&mut self, subject: &Subject) -> Report {
        if subject.spec()["type"] == "ExternalName" {
            return Report::healthy(format!("is another name for {}", subject.spec()["externalName"].text()));
        }
        let selector = Selector::exactly(&Labels::deserialize(&subject.spec()["selector"]).unwrap_or_default());
        if selector.0.is_empty() {
            return self.service_without_selector(subject);
        }
        if !self.knows(PODS, &subject.key.namespace) {
            return Report::new("cannot be judged", [Self::not_captured("its pods")]);
        }
        let pods: Vec<_> =
            self.view.pods_matching(&subject.key.namespace, &selector).filter(|pod| pod.is_active()).collect();
        let takes_unready = subject.spec()["publishNotReadyAddresses"].flag();
        let serving: Vec<_> =
            pods.iter().copied().filter(|pod| pod.is_healthy() || (takes_unready && pod.node.is_some())).collect();
        if serving.is_empty() {
            let mut findings = self.behind_selector(&subject.key.namespace, &selector);
            if findings.is_empty() {
                findings.push(self.nothing_selected(subject, &selector));
            }
            return Report::new("has no ready endpoints", findings);
        }
        if let Some(finding) = port_mismatch(subject, &serving) {
            return Report::new("sends traffic to a port that its pods do not declare", [finding]);
        }
        if let Some(finding) = self.unpublished(subject, &serving) {
            return Report::new("has no endpoints", [finding]);
        }
        if subject.spec()["type"] == "LoadBalancer" && subject.status()["loadBalancer"]["ingress"].items().is_empty() {
            let finding = Finding::new(Cause::LoadBalancerPending, "no load balancer has taken it")
                .citing(self.events.of(subject).warning().map(|event| event.line()))
                .fix("Check the cluster's load balancer controller; without one, use the node port.");
            return Report::new("has no external address", [finding]);
        }
        if self.view.list(NETWORK_POLICIES, &subject.key.namespace).next().is_some() {
            self.unknowns.insert("Whether NetworkPolicies let a given client through is not checked.".into());
        }
        let unready = self.among(pods.iter().copied()).into_iter().filter(|finding| finding.verdict == Verdict::Broken);
        Report::new(
            format!("has {} of {} ready", serving.len(), count(pods.len(), "endpoint")),
            unready.map(Finding::warning),
        )
    }

    /// Its pods have been ready for a while, and its EndpointSlices are still empty.
    fn unpublished(&self, service: &Subject, serving: &[&Arc<Pod>]) -> Option<Finding> {
        let slices = self.view.list(ENDPOINT_SLICES, &service.key.namespace);
        let own: Vec<_> =
            slices.filter(|slice| slice.labels.get(SERVICE_NAME_LABEL) == Some(&service.key.name)).collect();
        let since = serving.iter().filter_map(|pod| pod.ready_since).min()?.max(service.created);
        let is_empty = || own.iter().all(|slice| slice.content()["endpoints"].items().is_empty());
        (!own.is_empty() && !self.is_recent(since) && is_empty()).then(|| {
            Finding::new(Cause::NoEndpoints, "its pods are ready, and no EndpointSlice lists them").fix(
                "Check that the pods have addresses of its ipFamilies, and that the EndpointSlice controller runs.",
            )
        })
    }

    /// What is wrong with the pods that a selector picks, by way of their workloads.
    pub fn behind_selector(&mut self, namespace: &str, selector: &Selector) -> Vec<Finding> {
        let templates = self.templates_in(namespace);
        let workloads = templates.iter().filter(|(key, labels)| key.resource != JOBS && selector.matches(labels));
        let mut findings = self.blockers(workloads.map(|(key, _)| key));
        let view = self.view;
        findings.extend(self.among(view.pods_matching(namespace, selector).filter(|pod| !pod.is_finished())));
        findings
    }

    pub fn nothing_selected(&mut self, subject: &Subject, selector: &Selector) -> Finding {
        let templates = self.templates_in(&subject.key.namespace);
        let is_idle = |key: &Key| self.view.get(key).is_some_and(|object| object.content()["spec"]["replicas"] == 0);
        if let Some((key, _)) = templates.iter().find(|(key, labels)| selector.matches(labels) && is_idle(key)) {
            let workload = self.refer(key);
            let command = format!("{} --replicas=1", workload.kubectl("scale"));
            return Finding::at(Cause::ScaledToZero, workload, "is scaled to zero").fix_by("Scale it up.", command);
        }
        let finding = Finding::new(
            Cause::SelectorMatchesNothing,
            format!("no running pod in its namespace has {}", words::selector(selector)),
        );
        // The pod that agrees on the most labels, and spells the others most alike.
        let likeness = |labels: &Labels| {
            let each = selector.0.iter().map(|rule| match (labels.get(&rule.key), rule.values.first()) {
                (own, _) if rule.accepts(own) => 100,
                (Some(own), Some(wanted)) => (strsim::jaro(own, wanted) * 90.0) as usize,
                _ => 0,
            });
            each.sum::<usize>()
        };
        let pods = self.view.list(PODS, &subject.key.namespace).filter(|pod| !selector.matches(&pod.labels));
        let Some(nearest) = pods.max_by_key(|pod| likeness(&pod.labels)).filter(|pod| likeness(&pod.labels) >= 60)
        else {
            return finding.fix("Start the pods in this namespace, or change spec.selector.");
        };
        let differing = selector.0.iter().filter(|rule| !rule.accepts(nearest.labels.get(&rule.key)));
        let theirs: serde_json::Map<_, _> =
            differing.map(|rule| (rule.key.to_string(), json!(nearest.labels.get(&rule.key)))).collect();
        let shown = theirs
            .iter()
            .map(|(key, value)| value.as_str().map_or(format!("no {key}"), |value| format!("{key}={value}")));
        let workload = self.refer(&self.workload_of(nearest).key);
        let evidence = format!("the nearest, {} {}, has {}", workload.kind, workload.name, list(shown));
        let command =
            (subject.key.resource == SERVICES).then(|| subject.reference.merge(json!({"spec": {"selector": theirs}})));
        finding.citing([evidence]).fix_by("If those are the pods meant, change spec.selector.", command)
    }

    fn service_without_selector(&mut self, subject: &Subject) -> Report {
        let (namespace, name) = (&subject.key.namespace, &subject.key.name);
        // A server that listens only on loopback publishes no address.
        if (namespace.as_str(), name.as_str()) == ("default", "kubernetes") {
            return Report::healthy("stands for the API server");
        }
        let mut slices = self
            .view
            .list(ENDPOINT_SLICES, namespace)
            .filter(|slice| slice.labels.get(SERVICE_NAME_LABEL) == Some(name));
        let listed = self.view.get(&subject.key.sibling(ENDPOINTS, name.clone()));
        if slices.any(|slice| !slice.content()["endpoints"].items().is_empty())
            || listed.is_some_and(|endpoints| !endpoints.content()["subsets"].items().is_empty())
        {
            return Report::healthy("has endpoints that are kept by something else");
        } else if !self.knows(ENDPOINT_SLICES, namespace) {
            return Report::new("cannot be judged", [Self::not_captured("its endpoints")]);
        }
        let finding =
            Finding::new(Cause::NoEndpoints, "it has no selector, and no EndpointSlice lists an address for it");
        Report::new(
            "has no endpoints",
            [finding
                .fix(format!("Set spec.selector, or create an EndpointSlice labelled {SERVICE_NAME_LABEL}={name}."))],
        )
    }

    pub fn endpoints(&mut self, subject: &Subject) -> Report {
        let service = subject.labels.get(SERVICE_NAME_LABEL).unwrap_or(&subject.key.name);
        let findings = self.blockers([&subject.key.sibling(SERVICES, service.clone())]);
        Report::new(if findings.is_empty() { "reports nothing wrong" } else { "has no working address" }, findings)
    }

    /// What keeps a Service that `field` names from answering.
    pub fn backend(&mut self, service: &Key, field: &str) -> Vec<Finding> {
        match self.lacks(service) {
            true => vec![self.missing(Cause::ServiceMissing, service, field)],
            false => self.blockers([service]).into_iter().filter(|it| it.cause != Cause::LoadBalancerPending).collect(),
        }
    }

    pub fn ingress(&mut self, subject: &Subject) -> Report {
        let spec = subject.spec();
        let paths =
            spec["rules"].items().iter().flat_map(|rule| rule["http"]["paths"].items()).map(|path| &path["backend"]);
        let mut findings = Vec::new();
        for backend in paths.chain([&spec["defaultBackend"]]).filter_map(|backend| backend.get("service")) {
            let key = subject.key.sibling(SERVICES, backend["name"].text());
            findings.extend(self.backend(&key, "the backend's service.name"));
            findings.extend(self.subject(&key).and_then(|service| unknown_port(&service, &backend["port"])));
        }
        for name in spec["tls"].items().iter().filter_map(|tls| tls["secretName"].as_str()) {
            let key = subject.key.sibling(SECRETS, name);
            findings
                .extend(self.lacks(&key).then(|| self.missing(Cause::SecretMissing, &key, "spec.tls[*].secretName")));
        }
        let has_address = !subject.status()["loadBalancer"]["ingress"].items().is_empty();
        if let Some(key) =
            spec["ingressClassName"].as_str().map(|name| Key::new(INGRESS_CLASSES, "", name)).filter(|_| !has_address)
        {
            findings.extend(
                self.lacks(&key).then(|| self.missing(Cause::IngressClassMissing, &key, "spec.ingressClassName")),
            );
        }
        if findings.is_empty() && !has_address {
            let finding =
                Finding::new(Cause::LoadBalancerPending, "no ingress controller has reported on it").warning();
            return Report::new("has no address", [finding.fix("Check that a controller for its class runs.")]);
        }
        Report::new(
            if findings.is_empty() {
                "has an address, and its Services are ready"
            } else {
                "cannot serve all its paths"
            },
            findings,
        )
    }
}

fn unknown_port(service: &Subject, wanted: &Value) -> Option<Finding> {
    let (ours, theirs) = if wanted["name"].is_string() { ("name", "name") } else { ("number", "port") };
    let ports = service.spec()["ports"].items();
    (!ports.is_empty() && ports.iter().all(|port| port[theirs] != wanted[ours])).then(|| {
        Finding::at(Cause::TargetPortMismatch, service.reference.clone(), format!("has no port {}", wanted[ours])).fix(
            format!(
                "Change the backend's service.port; the Service has {}.",
                list(ports.iter().map(|port| &port["port"]))
            ),
        )
    })
}

/// A name must be declared. A number need not be, so one that differs from all declared ports is only suspect.
fn port_mismatch(service: &Subject, pods: &[&Arc<Pod>]) -> Option<Finding> {
    let mut workloads = BTreeSet::new();
    let specs: Vec<_> = pods
        .iter()
        .filter(|pod| workloads.insert(&pod.shape.workload))
        .map(|pod| pod.content()["spec"].take())
        .collect();
    let containers =
        specs.iter().flat_map(|spec| spec["containers"].items().iter().chain(spec["initContainers"].items()));
    let declared: Vec<_> = containers.flat_map(|container| container["ports"].items()).collect();
    let target_of = |port: &Value| port.get("targetPort").unwrap_or(&port["port"]).clone();
    let is_declared =
        |target: &Value| declared.iter().any(|port| port["name"] == *target || port["containerPort"] == *target);
    let ports = service.spec()["ports"].items();
    let is_suspect = !declared.is_empty()
        && service.spec()["clusterIP"] != "None"
        && !ports.iter().any(|port| is_declared(&target_of(port)));
    let (index, target) =
        ports.iter().map(target_of).enumerate().find(|(_, it)| !is_declared(it) && (it.is_string() || is_suspect))?;
    let shown = declared.iter().map(|port| match port["name"].as_str() {
        Some(name) => format!("{} ({name})", port["containerPort"]),
        None => port["containerPort"].to_string(),
    });
    let reason = format!("its targetPort is {target}, and they have {}", list(shown.collect::<BTreeSet<_>>()));
    let patch = |port: &&Value| json!([{"op": "add", "path": format!("/spec/ports/{index}/targetPort"), "value": port["containerPort"]}]);
    let command = declared.first().filter(|_| declared.len() == 1).map(|port| service.reference.amend(patch(port)));
    let finding = Finding::new(Cause::TargetPortMismatch, reason)
        .fix_by(format!("Change spec.ports[{index}].targetPort."), command);
    Some(if target.is_string() { finding } else { finding.likely_if(true).warning() })
}
