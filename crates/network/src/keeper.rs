//! Makes the kernel agree with the facts. Whatever changes during one round is taken together in the next.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use berth_api::network::{Cidr, POD_RANGE_LABEL};
use berth_api::{Action, Client, Clock, Key, Notice, Patch, Write};
use rtnetlink::RouteMessageBuilder;
use serde_json::json;
use smol_str::SmolStr;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use crate::facts::SharedFacts;
use crate::forwarding::{self, Forwarding};
use crate::gate::Admission;
use crate::health::HealthChecks;
use crate::names::Names;
use crate::overlay::Overlay;
use crate::rules::{self, Setup};
use crate::table::Table;
use crate::{Bridge, Error, Netlink, addresses, netfilter};

const COMPONENT: &str = "berth-network";
const SERVICE_RANGE: Cidr = Cidr { first: Ipv4Addr::new(10, 96, 0, 0), length: 16 };
/// After so many rounds in a row have failed, only a change brings another.
const MAX_RETRIES: u32 = 8;
const FIRST_RETRY: Duration = Duration::from_millis(250);

pub enum Job {
    Refresh,
    Admit(Admission),
    /// The machine's addresses have changed.
    Survey,
    /// Somebody has removed the table.
    Rewrite,
}

pub type Jobs = mpsc::UnboundedSender<Job>;

pub struct Site {
    pub host: Netlink,
    pub names: Names,
    /// Of the bridge.
    pub index: u32,
    pub dns_port: u16,
    pub bridge: Option<Arc<Bridge>>,
}

struct Keeper {
    site: Site,
    facts: SharedFacts,
    client: Arc<dyn Client>,
    clock: Clock,
    table: Table,
    overlay: Overlay,
    health_checks: HealthChecks,
    forwarding: Forwarding,
    /// `None` until the machine has been surveyed.
    local_addresses: Option<BTreeSet<Ipv4Addr>>,
    filters_bridges: bool,
    waiting: Vec<Admission>,
    is_ready: watch::Sender<bool>,
    /// The UIDs of the policies that have been reported as not enforced.
    reported: BTreeSet<SmolStr>,
    last_error: Option<String>,
}

/// The receiver tells when pods may be given addresses.
pub fn start(site: Site, facts: SharedFacts, client: Arc<dyn Client>, clock: Clock) -> (Jobs, watch::Receiver<bool>) {
    let ((jobs, queue), (is_ready, readiness)) = (mpsc::unbounded_channel(), watch::channel(false));
    let (name, to_rewrite, to_survey) = (site.names.bridge.clone(), jobs.clone(), jobs.clone());
    let table = Table::new(name.clone());
    netfilter::on_rule_change(move || {
        if !netfilter::has_table(&name) {
            to_rewrite.send(Job::Rewrite).ok();
        }
    });
    netfilter::on_address_change(move || drop(to_survey.send(Job::Survey)));
    let keeper = Keeper {
        site,
        facts,
        client,
        clock,
        table,
        overlay: Overlay::default(),
        health_checks: HealthChecks::default(),
        forwarding: Forwarding::default(),
        local_addresses: None,
        filters_bridges: false,
        waiting: Vec::new(),
        is_ready,
        reported: BTreeSet::new(),
        last_error: None,
    };
    tokio::spawn(keeper.run(queue));
    (jobs, readiness)
}

impl Keeper {
    async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Job>) {
        self.filters_bridges = forwarding::can_filter_bridges(self.site.bridge.is_some()).await;
        let (mut jobs, mut failures) = (Vec::new(), 0);
        loop {
            let retry = tokio::time::sleep(FIRST_RETRY * (1 << failures.min(MAX_RETRIES)));
            tokio::select! {
                count = queue.recv_many(&mut jobs, usize::MAX) => if count == 0 { return },
                () = retry, if (1..MAX_RETRIES).contains(&failures) => {}
            }
            for job in jobs.drain(..) {
                match job {
                    Job::Refresh => {}
                    Job::Admit(admission) => self.waiting.push(admission),
                    Job::Survey => self.local_addresses = None,
                    Job::Rewrite => self.table.forget(),
                }
            }
            let error = self.round().await.err().map(|error| error.to_string());
            failures = if error.is_some() { failures + 1 } else { 0 };
            if let Some(error) = error.as_ref().filter(|_| error != self.last_error) {
                tracing::warn!("{error}");
            }
            self.last_error = error;
        }
    }

    async fn round(&mut self) -> Result<(), Error> {
        // Until all is known, what an earlier process left in the kernel is the best there is.
        if !self.facts.read().is_whole() {
            return Ok(());
        }
        let granted = self.facts.read().own_node().and_then(|node| node.range);
        match (&self.site.bridge, granted) {
            (Some(_), None) if !*self.is_ready.borrow() => return Ok(()),
            (Some(bridge), Some(range)) if range != bridge.range() => self.move_bridge(bridge, range).await?,
            _ => {}
        }
        let surveyed = if self.local_addresses.is_none() { self.survey().await } else { Ok(()) };
        let ruled = self.write_rules().await;
        let opened = self.forwarding.open(&self.site, ruled.is_ok()).await;
        let plan = self.site.bridge.as_ref().and_then(|bridge| self.facts.read().tunnels(bridge.range()));
        let tunnelled = self.overlay.update(&self.site, plan, ruled.is_ok()).await;
        self.is_ready.send_replace(true);
        let (checked, labelled) = (self.health_checks.update(&self.facts).await, self.label_node().await);
        ruled.and(surveyed).and(opened).and(tunnelled).and(checked).and(labelled)
    }

    /// Other nodes go by the label, which is wrong if somebody else made the Node, or it had another runtime.
    async fn label_node(&self) -> Result<(), Error> {
        let (name, has_tunnel) = {
            let facts = self.facts.read();
            (facts.node.clone(), facts.own_node().map(|node| node.has_tunnel))
        };
        if has_tunnel.is_none_or(|has_tunnel| has_tunnel == self.site.bridge.is_some()) {
            return Ok(());
        }
        let first = self.site.bridge.as_ref().map(|bridge| bridge.range().first);
        let patch = Patch::Merge(json!({"metadata": {"labels": {POD_RANGE_LABEL: first}}}));
        let written = self.client.write(Write { key: Key::node(name), subresource: "", action: Action::Patch(patch) });
        written
            .await
            .map(drop)
            .map_err(|why| Error::Other(format!("cannot set the node's label {POD_RANGE_LABEL}: {why}")))
    }

    async fn move_bridge(&self, bridge: &Bridge, range: Cidr) -> Result<(), Error> {
        let routes = self.site.host.routes().await?;
        if let Some(route) = routes.iter().find(|it| it.link != self.site.index && addresses::claims(it.range, range)) {
            tracing::warn!(
                "this machine already routes {}, which overlaps the node's spec.podCIDR, {range}; \
                 to get another range, delete the Node, then run berth down and start again",
                route.range
            );
        }
        bridge.move_to(range).await
    }

    async fn survey(&mut self) -> Result<(), Error> {
        let Site { host, names, index, bridge, .. } = &self.site;
        if bridge.is_some() {
            self.forwarding = Forwarding::plan(host).await?;
        }
        // With no route at all, the machine's own requests to a Service would fail before they met a rule.
        let routes = host.routes().await?;
        if !routes.iter().any(|it| it.range.length <= SERVICE_RANGE.length && it.range.overlaps(SERVICE_RANGE)) {
            let route =
                RouteMessageBuilder::<Ipv4Addr>::new().destination_prefix(SERVICE_RANGE.first, SERVICE_RANGE.length);
            host.add_route(route.output_interface(*index).pref_source(names.address).build()).await?;
        }
        self.local_addresses = Some(host.addresses().await?.iter().map(|held| held.address).collect());
        Ok(())
    }

    async fn write_rules(&mut self) -> Result<(), Error> {
        let holders = self.site.bridge.as_ref().map_or_else(BTreeMap::new, |bridge| bridge.holders());
        self.facts.write().forget_departed(&holders);
        let setup = Setup {
            names: &self.site.names,
            range: self.site.bridge.as_ref().map(|bridge| bridge.range()),
            holders: &holders,
            dns_port: self.site.dns_port,
            filters_bridges: self.filters_bridges,
            opened_links: self.forwarding.links(),
        };
        let (began, mut admitted) = (Instant::now(), Vec::new());
        let ruleset = {
            let facts = self.facts.read();
            self.waiting.retain(|admission| !admission.reply.is_closed());
            for admission in self.waiting.extract_if(.., |it| facts.pods.contains_key(it.pod_uid.as_str())) {
                let pod = facts.pods.get(admission.pod_uid.as_str());
                admitted.push((admission, pod.is_some_and(|pod| facts.policies_of(pod).next().is_some())));
            }
            rules::generate(&facts, &setup)
        };
        let thought = began.elapsed();
        let written = self.table.write(ruleset, self.local_addresses.clone().unwrap_or_default()).await;
        let obstacle = written.as_ref().err().map(String::as_str).or(self.policy_obstacle());
        for (admission, is_selected) in admitted {
            let refusal = obstacle.filter(|_| is_selected).map(|why| Error::Unenforced(why.into()));
            admission.reply.send(refusal.map_or(Ok(()), Err)).ok();
        }
        self.report_policies(obstacle);
        // However large and busy the cluster, this takes at most half a core.
        if thought > Duration::from_millis(10) {
            tokio::time::sleep(thought).await;
        }
        written.map_err(|why| Error::Other(format!("Services, outbound NAT and network policies do not work: {why}")))
    }

    fn policy_obstacle(&self) -> Option<&'static str> {
        match self.site.bridge {
            None => Some("with --cri that is up to the CNI plugins"),
            Some(_) if !self.filters_bridges => {
                Some("the kernel module br_netfilter is missing; load it, and restart berth")
            }
            Some(_) => None,
        }
    }

    fn report_policies(&mut self, obstacle: Option<&str>) {
        let before = std::mem::take(&mut self.reported);
        let Some(why) = obstacle else { return };
        let facts = self.facts.read();
        for policy in facts.pods.values().flat_map(|pod| facts.policies_of(pod)).map(|policy| &policy.object) {
            if self.reported.insert(policy.uid.clone()) && !before.contains(&policy.uid) {
                let message = format!("berth does not enforce this policy on node {}: {why}", facts.node);
                tracing::warn!("{}: {message}", policy.key);
                let (notice, client, now) =
                    (Notice::warning(policy, "NotEnforced", message), self.client.clone(), self.clock.now());
                tokio::spawn(async move { notice.record(&*client, COMPONENT, now).await });
            }
        }
    }
}
