//! A pool's status: its counts, its conditions, and what each node waits for.

use berth_api::{Condition, JsonExt, Key, Notice, Time, Write, find_condition};
use berth_drain::Hold;
use berth_view::{Context, Decision, listed};
use serde_json::{Value, json};

use crate::Pools;
use crate::pool::Pool;
use crate::standing::Standing;
use crate::survey::{Member, Roll};

const MOST_LISTED: usize = 20;
const MOST_IN_A_MESSAGE: usize = 5;
/// A pod can become overdue, or its eviction be refused, with no change to any object.
const DRAIN_POLL_SECONDS: i64 = 5;

impl Pools {
    pub(crate) fn tend_pool(&self, key: &Key, context: &Context) -> Decision {
        let object = context.view.get(key).filter(|object| !object.is_deleting());
        let (Some(object), Some(pool)) = (object, self.pools.get(&key.name)) else { return Decision::default() };
        let rendering = self.renderings.get(&key.name);
        let mut decision = rendering.map(|it| it.publish(pool, object, context)).unwrap_or_default();
        if decision.steps.iter().any(|step| step.write.key == *key) {
            return decision;
        }
        let mut faults = rendering.map(|rendering| rendering.faults().to_vec()).unwrap_or_default();
        let refusal = context.refusal.filter(|refusal| refusal.reason.code() < 500 && !decision.steps.is_empty());
        faults.extend(refusal.map(|refusal| format!("the rendered config cannot be stored: {}", refusal.message)));

        let mut survey = self.survey(context.view, context.now);
        survey.wake_at.into_iter().for_each(|time| decision.wake_by(time));
        let mut roll = survey.rolls.remove(&pool.name).unwrap_or_default();
        roll.sort_by_key(|(_, standing)| standing.rank_and_reason());
        if roll.iter().any(|(_, standing)| *standing == Standing::Draining) {
            decision.wake_by(context.now.plus_seconds(DRAIN_POLL_SECONDS));
        }
        let is_rendered = rendering.is_none_or(|rendering| rendering.is_in_force(pool));
        let account = Account { pools: self, pool, roll, faults, is_rendered };

        let value = object.content();
        let mut status = if value["status"].is_object() { value["status"].clone() } else { json!({}) };
        status.set("observedGeneration", object.generation);
        account.set_counts(&mut status);
        account.set_conditions(&mut status, context.now);
        if account.is_updated() {
            status.set("configuration", value["spec"]["configuration"].clone());
        }
        if status != value["status"] {
            let [was, is] = [&value["status"], &status].map(|it| find_condition(it, "Degraded")["message"].text());
            let notice = (!is.is_empty() && is != was).then(|| Notice::warning(object, "Degraded", is));
            decision.steps.push(berth_view::Step { write: Write::update_status(object, value, status), notice });
        }
        decision
    }
}

struct Account<'a> {
    pools: &'a Pools,
    pool: &'a Pool,
    roll: Roll<'a>,
    faults: Vec<String>,
    is_rendered: bool,
}

impl Account<'_> {
    fn count(&self, counts: impl Fn(&Member, &Standing) -> bool) -> usize {
        self.roll.iter().filter(|(member, standing)| counts(member, standing)).count()
    }

    fn outdated(&self) -> impl Iterator<Item = &(&Member, Standing)> {
        self.roll.iter().filter(|(_, standing)| *standing != Standing::Updated)
    }

    fn is_updated(&self) -> bool {
        self.is_rendered && self.outdated().next().is_none()
    }

    /// The pods that a drain waits for, with those that block it first.
    fn holds(&self, member: &Member) -> Vec<(&Key, &Hold)> {
        let drain = self.pools.drains.get(&member.node.name);
        let mut holds: Vec<_> = drain.into_iter().flat_map(|drain| &drain.report().waiting).collect();
        holds.sort_by_key(|(_, hold)| !blocks(hold));
        holds
    }

    fn describe(&self, member: &Member, standing: &Standing) -> String {
        let holds = self.holds(member);
        let pods = holds.iter().map(|(pod, hold)| format!("pod {}/{} {}", pod.namespace, pod.name, tell(hold)));
        let detail = match standing {
            Standing::Draining if holds.is_empty() => self.pools.danger_to_servers(self.pool, member),
            Standing::Draining => Some(listed(pods, 3, "; ")),
            Standing::Applying if !member.is_ready() => Some("it is not ready".into()),
            _ => None,
        };
        detail.map_or_else(|| standing.to_string(), |detail| format!("{standing}: {detail}"))
    }

    fn name_nodes(&self, is_named: impl Fn(&Standing) -> bool) -> String {
        let mut nodes = self.outdated().filter(|(_, standing)| is_named(standing));
        let sentence = |(member, standing): &(&Member, _)| {
            format!("node {} {}", member.node.name, self.describe(member, standing))
        };
        let named: Vec<_> = nodes.by_ref().take(MOST_IN_A_MESSAGE).map(sentence).collect();
        listed(named.into_iter().chain(nodes.map(|_| String::new())), MOST_IN_A_MESSAGE, "; ")
    }

    fn set_counts(&self, status: &mut Value) {
        let is_updated = |standing: &Standing| *standing == Standing::Updated;
        status.set("machineCount", self.roll.len());
        status.set("updatedMachineCount", self.count(|_, standing| is_updated(standing)));
        status.set("readyMachineCount", self.count(|it, standing| is_updated(standing) && !it.is_unavailable()));
        status.set("unavailableMachineCount", self.count(|member, _| member.is_unavailable()));
        status.set("degradedMachineCount", self.count(|_, standing| standing.is_degraded()));
        let entry = |(member, standing): &(&Member, Standing)| {
            let pod = |(pod, hold): (&Key, &Hold)| json!({"namespace": pod.namespace, "name": pod.name, "message": tell(hold), "hold": hold});
            let pods: Vec<_> = self.holds(member).into_iter().take(MOST_LISTED).map(pod).collect();
            let (reason, message) = (standing.rank_and_reason().1, self.describe(member, standing));
            let mut entry = json!({"node": member.node.name, "reason": reason, "message": message});
            entry.set("pods", Some(pods).filter(|pods| !pods.is_empty()));
            entry
        };
        let waiting: Vec<_> = self.outdated().take(MOST_LISTED).map(entry).collect();
        status.set("waiting", Some(waiting).filter(|waiting| !waiting.is_empty()));
    }

    /// Why the pool is not updated, and whether it is getting there.
    fn progress(&self) -> (&'static str, bool) {
        let has = |wanted: fn(&Standing) -> bool| self.count(|_, standing| wanted(standing)) > 0;
        let is_busy = has(|it| matches!(it, Standing::Draining | Standing::Applying));
        let is_blocked = self.count(|member, _| self.holds(member).iter().any(|(_, hold)| blocks(hold))) > 0;
        let has_failure = self.count(|member, standing| standing.is_degraded() && member.stops(self.pool)) > 0;
        let can_go_on = has(|it| !it.is_degraded() && !matches!(it, Standing::Updated | Standing::NotAccepting));
        match () {
            () if has_failure && self.is_rendered || !self.faults.is_empty() => ("Stopped", is_busy),
            () if !self.is_rendered => ("Rendering", !self.pool.is_paused),
            () if is_blocked => ("DrainBlocked", true),
            () if self.pool.is_paused => ("Paused", is_busy),
            () if can_go_on => ("RollingOut", true),
            () if has(|it| *it == Standing::NotAccepting) => ("NodesNotAccepting", false),
            () => ("Stopped", false),
        }
    }

    fn set_conditions(&self, status: &mut Value, now: Time) {
        let mut set = |kind, holds, reason, message: &str| {
            Condition::new(kind, holds, reason, message).set_in(status, now);
        };
        let (target, faults) = (&self.pool.target, listed(&self.faults, MOST_LISTED, "; "));
        if self.is_updated() {
            set("Updated", true, "", &format!("All nodes are updated with {target}"));
            set("Updating", false, "", "");
        } else {
            let (done, all) = (self.count(|_, standing| *standing == Standing::Updated), self.roll.len());
            let message = match () {
                () if !faults.is_empty() => faults.clone(),
                () if !self.is_rendered => "The pool's MachineConfigs have changed, and are being rendered".into(),
                () => format!("{done} of {all} nodes have {target}: {}", self.name_nodes(|_| true)),
            };
            let (reason, is_updating) = self.progress();
            set("Updated", false, reason, &message);
            set("Updating", is_updating, reason, if is_updating { &message } else { "" });
        }
        let causes = [
            ("RenderDegraded", "BadConfig", faults),
            ("NodeDegraded", "NodeFailed", self.name_nodes(Standing::is_degraded)),
        ];
        for (kind, reason, message) in &causes {
            set(kind, !message.is_empty(), if message.is_empty() { "" } else { reason }, message);
        }
        match causes.iter().find(|(.., message)| !message.is_empty()) {
            Some((_, reason, message)) => set("Degraded", true, reason, message),
            None => set("Degraded", false, "", ""),
        }
    }
}

fn blocks(hold: &Hold) -> bool {
    !matches!(hold, Hold::NotStarted | Hold::Evicting | Hold::GracePeriod { .. })
}

/// A pool's drain has no flags to point to.
fn tell(hold: &Hold) -> String {
    hold.to_string().replace(" (see --surge)", "")
}
