//! The pool's writes to a node: a proposal, and the start, middle and end of its turn.

use std::sync::Arc;

use berth_api::resource::NODES;
use berth_api::{JsonExt, Key, Notice, Object, Time, Write};
use berth_drain::Outcome;
use berth_view::{Context, Decision};
use serde_json::{Value, json};

use crate::budgets::Claims;
use crate::notes::*;
use crate::pool::Pool;
use crate::standing::Standing;
use crate::survey::{ETCD_POLL_MILLIS, Member};
use crate::{Notes, Pools, State};

impl Pools {
    /// All turns begin in one decision, which therefore sees every turn that began before.
    pub(crate) fn begin_turns(&self, context: &Context) -> Decision {
        let survey = self.survey(context.view, context.now);
        let mut decision = Decision { wake_at: survey.wake_at, ..Decision::default() };
        for pool in self.pools.values() {
            for (member, standing) in survey.rolls.get(&pool.name).into_iter().flatten() {
                if let Standing::Next(claims) = standing
                    && let Some(node) = context.view.get(&Key::new(NODES, "", member.node.name.clone()))
                {
                    let notice = Notice::normal(node, "Drain", format!("Draining the node for {}", pool.target));
                    decision.write_and_tell(begin(node, member, pool, claims), notice);
                }
            }
        }
        decision
    }

    pub(crate) fn advance(&self, key: &Key, context: &Context) -> Decision {
        let (Some(node), Some(member)) = (context.view.get(key), self.members.get(&key.name)) else {
            return Decision::default();
        };
        let (notes, pool) = (&member.notes, self.pool_of(member));
        if notes.turn.is_none() {
            return between_turns(node, notes, pool, context.now).into_iter().collect();
        }
        if notes.has_finished_turn() {
            return if member.is_ready() { end(node, member) } else { Decision::default() };
        }
        let wanted = pool.filter(|pool| {
            (pool.target.is_empty() || pool.target == notes.desired) && !self.members_of(pool).any(|it| it.stops(pool))
        });
        if !notes.accepts() || (notes.is_draining() && (wanted.is_none() || member.is_leaving())) {
            let mut decision = Decision::default();
            let notice = Notice::normal(node, "Uncordon", format!("The update to {} is called off", notes.desired));
            // Its `currentConfig` is the node's own word, so it must not become a name that the node may read.
            decision.write_and_tell(give_back(node, member, json!({DESIRED: null})), notice);
            return decision;
        }
        if !member.node.cordoned {
            let annotations = json!({CORDONED: "true"});
            let patch = json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": true}});
            return Write::amend(node, patch).into();
        }
        let is_empty = self.drains.get(&key.name).and_then(|it| it.outcome(context.now)) == Some(Outcome::Drained);
        match wanted.filter(|_| is_empty) {
            Some(pool) if self.danger_to_servers(pool, member).is_some() => {
                Decision { wake_at: Some(context.now.plus_millis(ETCD_POLL_MILLIS)), ..Decision::default() }
            }
            Some(_) => annotate(node, json!({APPLIED_DRAIN: format!("drain-{}", notes.desired)})).into(),
            None => Decision::default(),
        }
    }

    /// A drain can take long, so this is asked again just before a server restarts.
    pub(crate) fn danger_to_servers(&self, pool: &Pool, server: &Member) -> Option<String> {
        let mut others =
            self.members_of(pool).filter(|it| self.holds_servers(pool) && it.node.name != server.node.name);
        let down = others.find(|other| !other.is_ready());
        down.map(|other| format!("the server {} is not ready", other.node.name)).or_else(|| self.danger_to_etcd(pool))
    }
}

fn annotate(node: &Object, annotations: Value) -> Write {
    Write::amend(node, json!({"metadata": {"annotations": annotations}}))
}

fn between_turns(node: &Object, notes: &Notes, pool: Option<&Pool>, now: Time) -> Option<Write> {
    let target = pool.map(|pool| pool.target.as_str());
    let mut changes = serde_json::Map::new();
    let mut change = |name: &str, value: Value| changes.insert(name.into(), value);
    let is_outdated = pool.is_some_and(|pool| !notes.has(&pool.target));
    match pool {
        Some(pool) if pool.target.is_empty() => return None,
        Some(pool) if is_outdated && notes.accepts() && !pool.is_paused && notes.proposed != pool.target => {
            change(PROPOSED, pool.target.as_str().into());
            change(PROPOSED_AT, now.into());
        }
        _ if !notes.proposed.is_empty() && (!is_outdated || target != Some(&notes.proposed)) => {
            change(PROPOSED, Value::Null);
            change(PROPOSED_AT, Value::Null);
        }
        _ => {}
    }
    if !notes.failed.is_empty() && (!is_outdated || target != Some(&notes.failed)) {
        change(FAILED, Value::Null);
    }
    if !is_outdated && notes.state.is_some() && target.is_some_and(|target| target != notes.desired) {
        change(DESIRED, target.into());
    }
    (!changes.is_empty()).then(|| annotate(node, changes.into()))
}

fn begin(node: &Object, member: &Member, pool: &Pool, claims: &Claims) -> Write {
    let mut annotations = json!({
        TURN: node.revision.to_string(),
        DESIRED: pool.target,
        DESIRED_DRAIN: format!("drain-{}", pool.target),
        APPLIED_DRAIN: null,
        BUDGETS: claims.record(),
        FAILED: null,
    });
    annotations.set(CORDONED, (!member.node.cordoned || member.notes.is_cordoned_by_pool).then_some("true"));
    Write::amend(node, json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": true}}))
}

fn end(node: &Arc<Object>, member: &Member) -> Decision {
    let notes = &member.notes;
    let (annotations, notice) = match notes.has(&notes.desired) {
        true => (
            json!({PROPOSED: null, PROPOSED_AT: null}),
            Notice::normal(node, "NodeDone", format!("The node has {}", notes.desired)),
        ),
        false => (json!({FAILED: notes.desired}), Notice::warning(node, "ConfigFailed", notes.reason.as_str())),
    };
    let mut decision = Decision::default();
    decision.write_and_tell(give_back(node, member, annotations), notice);
    decision
}

/// Ends a turn. A node whose state is unknown takes no pods, and neither does one that someone else has cordoned.
fn give_back(node: &Object, member: &Member, mut annotations: Value) -> Write {
    let notes = &member.notes;
    let word = json!(format!("uncordon-{}", notes.desired));
    (annotations[TURN], annotations[BUDGETS]) = (Value::Null, Value::Null);
    (annotations[DESIRED_DRAIN], annotations[APPLIED_DRAIN]) = (word.clone(), word);
    let mut patch = json!({"metadata": {"annotations": annotations}});
    if notes.is_cordoned_by_pool && notes.state != Some(State::Unreconcilable) && !member.is_leaving() {
        patch["metadata"]["annotations"][CORDONED] = Value::Null;
        patch["spec"] = json!({"unschedulable": null});
    }
    Write::amend(node, patch)
}
