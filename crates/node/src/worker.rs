//! The one owner of a pod on its node: it saves the state, carries out the effects and publishes the status.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_api::{Object, Reply, Revision, Status, Write};
use berth_lifecycle::{ContainerId, Effect, Exit, Fault, Life, Outcome, Pod, Sources, Started, Step};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::{Agent, COMPONENT, RETRY_PAUSE};

const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

struct Worker {
    agent: Arc<Agent>,
    pod: Arc<Pod>,
    life: Life,
    saved: Option<Life>,
    tasks: JoinSet<Done>,
    is_publishing: bool,
    /// The last status sent, and the revision that it was meant to replace. Sending it again would change nothing.
    last_sent: Option<(Revision, Value)>,
    /// A revision that a write found outdated. Any other write based on it would fail too.
    outdated: Option<Revision>,
}

enum Done {
    Effect(Option<Outcome>),
    Published(Result<Option<Arc<Object>>, Status>),
}

pub async fn run(agent: Arc<Agent>, mut updates: watch::Receiver<Arc<Object>>) {
    let object = updates.borrow_and_update().clone();
    let pod = match Pod::new(object.clone(), false) {
        Ok(pod) => Arc::new(pod),
        Err(error) => return tracing::error!("cannot read {}: {error}", object.key),
    };
    let saved = agent.records.load(&object.uid);
    let life = saved.clone().unwrap_or_else(|| Life::new(&pod, &agent.machine, agent.clock.now()));
    let mut worker = Worker {
        agent,
        pod,
        life,
        saved,
        tasks: JoinSet::new(),
        is_publishing: false,
        last_sent: None,
        outdated: None,
    };
    let mut step = worker.adopt().await;
    loop {
        worker.life.step(&worker.pod, worker.agent.clock.now(), &mut step);
        let pause = step.wake_at.map_or(LONGEST_SLEEP, |time| time.since(worker.agent.clock.now()));
        worker.act(std::mem::take(&mut step));
        if worker.pod.is_gone && worker.life.is_cleaned_up() {
            return forget(&worker.agent, &object.uid).await;
        }
        tokio::select! {
            biased;
            changed = updates.changed(), if !worker.pod.is_gone => {
                let latest = updates.borrow_and_update().clone();
                worker.set_pod(latest, changed.is_err());
            }
            Some(Ok(done)) = worker.tasks.join_next() => worker.take_in(done, &mut step),
            () = tokio::time::sleep(pause) => {}
        }
    }
}

pub async fn forget(agent: &Agent, pod_uid: &str) {
    agent.runtime.discard_pod(pod_uid).await;
    agent.records.remove(pod_uid);
}

impl Worker {
    /// Learns what became of the containers while no agent was watching.
    async fn adopt(&mut self) -> Step {
        let mut step = Step::default();
        for (index, id, was_running) in self.life.resume() {
            let (found, now) = (self.agent.runtime.inspect(&id).await, self.agent.clock.now());
            let outcomes = match found {
                Some((_, Some(exit))) if was_running => Some(Outcome::Exited(index, exit)),
                Some((started, _)) => Some(Outcome::Started(index, Ok(started))),
                None => was_running.then(|| Outcome::Exited(index, Exit::lost(now))),
            };
            outcomes.into_iter().for_each(|outcome| self.life.observe(&self.pod, outcome, now, &mut step));
        }
        step
    }

    /// The answer to a write can overtake the watch, so the later revision wins.
    fn set_pod(&mut self, object: Arc<Object>, is_gone: bool) {
        let object = if object.revision > self.pod.object.revision { object } else { self.pod.object.clone() };
        if let Ok(pod) = Pod::new(object, is_gone || self.pod.is_gone) {
            self.pod = Arc::new(pod);
        }
    }

    fn take_in(&mut self, done: Done, step: &mut Step) {
        match done {
            Done::Effect(outcome) => {
                outcome.into_iter().for_each(|it| self.life.observe(&self.pod, it, self.agent.clock.now(), step))
            }
            Done::Published(outcome) => {
                self.is_publishing = false;
                match outcome {
                    Ok(object) => object.into_iter().for_each(|object| self.set_pod(object, false)),
                    // The change that won is on its way through the watch.
                    Err(status) if status.is_race() => self.outdated = self.last_sent.take().map(|(at, _)| at),
                    Err(_) => self.last_sent = None,
                }
            }
        }
    }

    fn act(&mut self, Step { effects, notices, .. }: Step) {
        if self.saved.as_ref() != Some(&self.life) {
            match self.agent.records.save(&self.pod.object.uid, &self.life) {
                Ok(()) => self.saved = Some(self.life.clone()),
                Err(error) => tracing::warn!("cannot record the state of {}: {error}", self.pod.object.key),
            }
        }
        for effect in effects {
            let (agent, pod, address) = (self.agent.clone(), self.pod.clone(), self.life.address());
            self.tasks.spawn(async move { Done::Effect(carry_out(&agent, &pod, address, effect).await) });
        }
        self.publish();
        for notice in notices {
            let agent = self.agent.clone();
            tokio::spawn(async move { notice.record(agent.client.as_ref(), COMPONENT, agent.clock.now()).await });
        }
    }

    /// The final status goes out before the pod is released. Neither waits for the sandbox to be cleaned up.
    fn publish(&mut self) {
        if self.is_publishing || self.pod.is_gone || self.outdated == Some(self.pod.object.revision) {
            return;
        }
        let (agent, object) = (self.agent.clone(), &self.pod.object);
        let document = object.value();
        let status = self.life.status(&self.pod, &document, &agent.machine, agent.clock.now());
        let is_new =
            |wanted: &Value| self.last_sent.as_ref().is_none_or(|(at, sent)| (*at, sent) != (object.revision, wanted));
        let (write, sent) = if status != document["status"] && is_new(&status) {
            (Write::update_status(object, document, status.clone()), status)
        } else if self.life.is_finished() && self.pod.awaits_release() && is_new(&Value::Null) {
            (Write::delete_with(object, berth_api::DeleteOptions::of_unchanged(object).at_once()), Value::Null)
        } else {
            return;
        };
        (self.is_publishing, self.last_sent) = (true, Some((object.revision, sent)));
        self.tasks.spawn(async move {
            let key = write.key.clone();
            let outcome = agent.client.write(write).await;
            if let Some(status) = outcome.as_ref().err().filter(|status| !status.is_race()) {
                tracing::warn!("cannot publish the status of {key}: {status}");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            Done::Published(
                outcome.map(|written| if let Reply::Object(object) = written.reply { Some(object) } else { None }),
            )
        });
    }
}

async fn carry_out(agent: &Agent, pod: &Pod, address: Option<std::net::IpAddr>, effect: Effect) -> Option<Outcome> {
    let runtime = &agent.runtime;
    match effect {
        Effect::CreateSandbox => {
            return Some(Outcome::SandboxCreated(runtime.create_sandbox(pod.sandbox(&agent.machine)).await));
        }
        Effect::RemoveSandbox => {
            runtime.remove_sandbox(&pod.object.uid).await;
            return Some(Outcome::SandboxRemoved);
        }
        Effect::Start(index, id) => {
            let sources =
                Sources { document: pod.object.value(), address, machine: &agent.machine, objects: BTreeMap::new() };
            return Some(Outcome::Started(index, start(agent, pod, index, id, sources).await));
        }
        Effect::AwaitExit(index, id) => return Some(Outcome::Exited(index, runtime.wait(&id).await)),
        Effect::Signal(id, signal) => runtime.signal(&id, signal).await,
        Effect::Discard(id) => runtime.discard(&id).await,
    }
    None
}

async fn start(
    agent: &Agent,
    pod: &Pod,
    index: usize,
    id: ContainerId,
    mut sources: Sources<'_>,
) -> Result<Started, Fault> {
    for key in pod.references(index) {
        let found =
            agent.client.get(&key).await.map_err(|status| Fault::Node(format!("cannot read {key}: {status}")))?;
        sources.objects.extend(found.map(|object| (key, object.value())));
    }
    agent.runtime.start(pod.launch(index, id, &sources)?).await
}
