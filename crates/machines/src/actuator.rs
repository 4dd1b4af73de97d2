//! Makes the calls that Machines need of their providers. It chooses nothing: `call` does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_api::resource::MACHINES;
use berth_api::{Client, Clock, JsonExt, Key, Object};
use berth_view::{Context, Decider, Decision, Delta, View};
use smol_str::SmolStr;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use crate::call::{Answer, Call};
use crate::machine::{Machine, condition};
use crate::{Order, Provider};

const FIRST_RETRY: Duration = Duration::from_secs(1);
/// Between checks of a host, and at most between tries of a call.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const SERVER_RETRY: Duration = Duration::from_millis(250);
/// A host that ended while it joined may have a registration on its way, whose Node must not be left behind.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// One worker for each Machine, so calls about a host never overlap. A driver runs it among the deciders, which tells
/// it of changes, and ends its workers when this server stops leading.
pub struct Actuator {
    tools: Arc<Tools>,
    workers: BTreeMap<SmolStr, (Arc<Notify>, JoinSet<()>)>,
}

struct Tools {
    client: Arc<dyn Client>,
    clock: Clock,
    providers: BTreeMap<String, Arc<dyn Provider>>,
}

impl Actuator {
    pub fn new(client: Arc<dyn Client>, clock: Clock, providers: BTreeMap<String, Arc<dyn Provider>>) -> Self {
        Self { tools: Arc::new(Tools { client, clock, providers }), workers: BTreeMap::new() }
    }
}

impl Decider for Actuator {
    fn name(&self) -> &'static str {
        "machine-actuator"
    }

    fn observe(&mut self, _view: &View, delta: &Delta, _due: &mut Vec<Key>) {
        let object = &delta.change.object;
        if object.key.resource != MACHINES {
            return;
        }
        if delta.change.removed {
            self.workers.remove(&object.uid);
            return;
        }
        let (changed, _) = self.workers.entry(object.uid.clone()).or_insert_with(|| {
            let (changed, mut task) = (Arc::new(Notify::new()), JoinSet::new());
            task.spawn(self.tools.clone().tend(object.clone(), changed.clone()));
            (changed, task)
        });
        changed.notify_one();
    }

    fn decide(&mut self, _key: &Key, _context: &mut Context) -> Decision {
        Decision::default()
    }
}

impl Tools {
    async fn tend(self: Arc<Self>, object: Arc<Object>, changed: Arc<Notify>) {
        let (mut last_cue, mut next_at, mut retry) = (None, Instant::now(), FIRST_RETRY);
        while let Some(machine) = self.read(&object).await {
            let Some((call, order)) = Call::needed_by(&machine).zip(machine.order()) else {
                changed.notified().await;
                continue;
            };
            // A node that comes or goes is a reason to ask about its host at once.
            let is_ready = machine.holds(condition::READY);
            if last_cue != Some((call, is_ready)) {
                retry = FIRST_RETRY;
            } else if Instant::now() < next_at {
                timeout_at(next_at, changed.notified()).await.ok();
                continue;
            }
            let answer = self.ask(call, &order).await;
            if matches!((call, &answer), (Call::Delete, Answer::Absent)) && !machine.has_had_node() {
                sleep(LAST_WORDS).await;
            }
            self.record(&object, call, &answer).await;
            let is_well = call != Call::Delete && matches!(answer, Answer::Exists(_));
            last_cue = Some((if is_well { Call::Status } else { call }, is_ready));
            next_at = Instant::now() + if is_well { LONGEST_PAUSE } else { retry };
            retry = if is_well { FIRST_RETRY } else { LONGEST_PAUSE.min(retry * 2) };
        }
    }

    /// From the server, since a view that lags could ask for a host that has been deleted.
    async fn read(&self, object: &Object) -> Option<Machine> {
        loop {
            match self.client.get(&object.key).await {
                Ok(found) => return found.filter(|found| found.uid == object.uid).as_ref().map(Machine::of),
                Err(_) => sleep(SERVER_RETRY).await,
            }
        }
    }

    async fn ask(&self, call: Call, order: &Order) -> Answer {
        let Some(provider) = self.providers.get(order.value["provider"].text()) else { return Answer::UnknownProvider };
        let found = match call {
            Call::Create => provider.create(order).await.map(Some),
            Call::Status => provider.status(order).await,
            Call::Delete => match provider.delete(order).await {
                Ok(()) => provider.status(order).await,
                Err(failure) => Err(failure),
            },
        };
        found.map_or_else(Answer::Failed, |found| found.map_or(Answer::Absent, Answer::Exists))
    }

    async fn record(&self, object: &Object, call: Call, answer: &Answer) {
        let mut pause = Duration::from_millis(5);
        while let Some(machine) = self.read(object).await
            && let Some(write) = machine.status_write(call.status_after(answer, &machine, self.clock.now()))
            && self.client.write(write).await.is_err()
        {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
