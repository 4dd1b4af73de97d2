//! The side of nodes that only pretend to take configs.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_api::resource::{MACHINE_CONFIGS, NODES};
use berth_api::{JsonExt, Key, Time};
use berth_view::{Context, Decider, Decision, Delta, Readiness, View};
use smol_str::SmolStr;

use crate::{Check, Duty, Finish, Notes, Report};

/// A config that has this file fails, so that a roll-back can be tried.
const FAILING_FILE: &str = "/etc/berth/simulated/fail";

pub struct Pretend {
    only_simulated: bool,
    restart: Duration,
    /// By node: the turn, and when its restart is over.
    restarts: BTreeMap<SmolStr, (SmolStr, Time)>,
}

impl Pretend {
    pub(crate) fn on_simulated_nodes(restart: Duration) -> Self {
        Self { only_simulated: true, restart, restarts: BTreeMap::new() }
    }

    /// For a forecast: it speaks for every node that accepts configuration.
    pub fn everywhere(restart: Duration) -> Self {
        Self { only_simulated: false, ..Self::on_simulated_nodes(restart) }
    }
}

fn fails(view: &View, config: &SmolStr) -> bool {
    let config = view.get(&Key::new(MACHINE_CONFIGS, "", config.clone())).map(|it| it.content()).unwrap_or_default();
    config["spec"]["config"]["storage"]["files"].items().iter().any(|file| file["path"] == FAILING_FILE)
}

impl Decider for Pretend {
    fn name(&self) -> &'static str {
        "machineconfigdaemon"
    }

    fn observe(&mut self, _: &View, delta: &Delta, due: &mut Vec<Key>) {
        due.extend((delta.key().resource == NODES).then(|| delta.key().clone()));
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        let (view, restart) = (context.view, self.restarts.remove(&key.name));
        let is_ready = view.node(&key.name).is_some_and(|node| node.readiness == Readiness::Ready);
        let Some(node) = view.get(key).filter(|_| is_ready) else { return Decision::default() };
        let notes = Notes::of(node);
        let is_ours = if self.only_simulated { notes.is_simulated } else { notes.accepts() };
        // Thousands of simulated nodes that nobody configures should cost no writes.
        if !is_ours || (notes.state.is_none() && notes.proposed.is_empty()) {
            return Decision::default();
        }
        let (mut report, mut decision) = (Report::recall(&notes), Decision::default());
        match report.duty(&notes) {
            Some(Duty::Check { config }) => report.check = Check { config, refusal: None },
            Some(Duty::Apply { config, turn }) => {
                let begun = restart.filter(|(begun, _)| *begun == turn);
                let end = begun.map_or(context.now.plus_millis(self.restart.as_millis() as i64), |(_, end)| end);
                self.restarts.insert(key.name.clone(), (turn.clone(), end));
                if context.now < end {
                    decision.wake_by(end);
                } else if fails(view, &config) {
                    let failure = Some(format!("{config} failed and was rolled back: it has the file {FAILING_FILE}"));
                    report.finish = Finish { turn, failure, is_broken: false };
                } else {
                    (report.current, report.finish) = (config, Finish { turn, ..Finish::default() });
                }
            }
            None => {}
        }
        report.publish(node, &notes).into_iter().for_each(|write| decision.write(write));
        decision
    }
}
