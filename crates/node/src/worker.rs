//! The one owner of a pod on its node: it saves the state, carries out the effects and publishes the status.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use berth_api::{Object, Reply, Revision, Status, Write, stable_hash};
use berth_lifecycle::{Exit, Life, Outcome, Pod, Step};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::chores::Chores;
use crate::roster::Order;
use crate::site::Site;
use crate::{RETRY_PAUSE, admission, effects};

const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

pub struct Worker {
    site: Arc<Site>,
    orders: watch::Receiver<Order>,
    pod: Arc<Pod>,
    /// Shared with its record between steps.
    life: Arc<Life>,
    tasks: JoinSet<Done>,
    chores: Chores,
    is_publishing: bool,
    /// Whether the last write failed for more than a race. Only the first in a row is logged.
    is_cut_off: bool,
    /// The revision that the last write was meant to replace, and a hash of its status. Sending that again would change
    /// nothing.
    last_sent: Option<(Revision, u64)>,
    /// A revision that a write found outdated. Any other write based on it would fail too.
    outdated: Option<Revision>,
}

enum Done {
    Effect(Option<Outcome>),
    Published(Result<Option<Arc<Object>>, Status>),
}

pub async fn forget(site: &Site, pod_uid: &str) {
    site.runtime.discard_pod(pod_uid).await;
    effects::release_volumes(site, pod_uid).await;
    site.records.remove(pod_uid);
}

impl Worker {
    /// Boxed, because its future would otherwise hold it twice.
    pub fn new(site: &Arc<Site>, mut orders: watch::Receiver<Order>) -> Option<Box<Self>> {
        let object = orders.borrow_and_update().pod.clone();
        let pod =
            Pod::new(object.clone(), false).inspect_err(|error| tracing::error!("cannot read {}: {error}", object.key));
        let pod = Arc::new(pod.ok()?);
        let saved = site.records.load(&object.uid).filter(|life| life.suits(&pod));
        let life = saved.unwrap_or_else(|| Life::new(&pod, &site.machine, site.clock.now()));
        if !(site.machine.is_simulated || life.is_new() || life.is_finished()) {
            admission::readmit(site, &life.as_granted(&pod));
        }
        Some(Box::new(Self {
            site: site.clone(),
            orders,
            pod,
            life: Arc::new(life),
            tasks: JoinSet::new(),
            chores: Chores::default(),
            is_publishing: false,
            is_cut_off: false,
            last_sent: None,
            outdated: None,
        }))
    }

    pub async fn run(mut self: Box<Self>) {
        let mut step = Box::pin(self.adopt()).await;
        loop {
            Arc::make_mut(&mut self.life).step(&self.pod, self.site.clock.now(), &mut step);
            let wake_at = step.wake_at;
            self.act(std::mem::take(&mut step));
            if self.pod.is_gone && self.life.is_cleaned_up() {
                return Box::pin(forget(&self.site, &self.pod.object.uid)).await;
            }
            // The status goes out once nothing else is at hand, so that quick steps share one write.
            let mut has_news = true;
            loop {
                let pause = wake_at.map_or(LONGEST_SLEEP, |time| time.since(self.site.clock.now()));
                tokio::select! {
                    biased;
                    changed = self.orders.changed(), if !self.pod.is_gone => self.take_order(changed.is_err(), &mut step),
                    Some(Ok(done)) = self.tasks.join_next() => self.take_in(done, &mut step),
                    outcome = poll_fn(|context| self.chores.poll_next(context)) => self.observe(outcome, &mut step),
                    () = std::future::ready(()), if has_news => {
                        has_news = false;
                        self.publish();
                        continue;
                    }
                    () = tokio::time::sleep(pause) => {}
                }
                break;
            }
        }
    }

    /// Learns what became of the containers while no agent was watching.
    async fn adopt(&mut self) -> Step {
        let mut step = Step::default();
        for (index, id, was_running) in Arc::make_mut(&mut self.life).resume() {
            let outcome = match self.site.runtime.inspect(&id).await {
                Some((_, Some(exit))) if was_running => {
                    effects::exited(&self.site, index, &id, exit, self.pod.falls_back_to_log(index)).await
                }
                Some((started, _)) => Outcome::Started(index, Ok(started)),
                None if was_running => Outcome::Exited(index, Exit::lost(self.site.clock.now()), String::new()),
                None => continue,
            };
            self.observe(outcome, &mut step);
        }
        step
    }

    fn observe(&mut self, outcome: Outcome, step: &mut Step) {
        Arc::make_mut(&mut self.life).observe(&self.pod, outcome, self.site.clock.now(), step);
    }

    fn take_order(&mut self, is_gone: bool, step: &mut Step) {
        let Order { pod, eviction } = self.orders.borrow_and_update().clone();
        self.set_pod(pod, is_gone);
        if let Some(why) = eviction {
            self.observe(Outcome::Evicted(why.to_string()), step);
        }
    }

    /// The answer to a write can overtake the watch, so the later revision wins.
    fn set_pod(&mut self, object: Arc<Object>, is_gone: bool) {
        let is_later = object.revision > self.pod.object.revision;
        if is_later {
            self.site.volumes.iter().for_each(|volumes| volumes.pod_changed(&object));
        } else if !is_gone {
            return;
        }
        if let Ok(pod) = Pod::new(if is_later { object } else { self.pod.object.clone() }, is_gone || self.pod.is_gone)
        {
            self.pod = Arc::new(pod);
        }
    }

    fn take_in(&mut self, done: Done, step: &mut Step) {
        match done {
            Done::Effect(outcome) => outcome.into_iter().for_each(|outcome| self.observe(outcome, step)),
            Done::Published(outcome) => {
                (self.is_publishing, self.is_cut_off) = (false, outcome.as_ref().is_err_and(|it| !it.is_race()));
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
        let (object, address) = (&self.pod.object, self.life.address());
        if let Err(error) = self.site.records.save(object, &mut self.life) {
            tracing::warn!("cannot record the state of {}: {error}", object.key);
        }
        self.chores.keep_to(self.life.chores(&self.pod), &self.site, &self.pod, address);
        if self.life.is_finished() {
            self.site.roster.release(&object.uid);
        }
        for effect in effects {
            let (site, pod) = (self.site.clone(), self.life.as_granted(&self.pod));
            self.tasks.spawn(async move { Done::Effect(effects::carry_out(&site, pod, address, effect).await) });
        }
        notices.into_iter().for_each(|notice| self.site.report(notice));
    }

    /// The final status goes out before the pod is released. Neither waits for the sandbox to be cleaned up.
    fn publish(&mut self) {
        if self.is_publishing
            || self.pod.is_gone
            || self.life.is_new()
            || self.outdated == Some(self.pod.object.revision)
        {
            return;
        }
        let (site, object) = (self.site.clone(), &self.pod.object);
        let document = object.content();
        let status = self.life.status(&self.pod, &document, &site.machine, site.clock.now());
        let mark = |wanted: &Value| Some((object.revision, stable_hash(wanted.to_string())));
        let (write, sent) = if status != document["status"] && mark(&status) != self.last_sent {
            let sent = mark(&status);
            (Write::update_status(object, document, status), sent)
        } else if self.life.is_finished() && self.pod.awaits_release() && mark(&Value::Null) != self.last_sent {
            (Write::delete_with(object, berth_api::DeleteOptions::of_unchanged(object).at_once()), mark(&Value::Null))
        } else {
            return;
        };
        (self.is_publishing, self.last_sent) = (true, sent);
        let is_known = self.is_cut_off;
        self.tasks.spawn(async move {
            let key = write.key.clone();
            let outcome = site.client.write(write).await;
            if let Some(status) = outcome.as_ref().err().filter(|status| !status.is_race()) {
                if !is_known {
                    tracing::warn!("cannot publish the status of {key}: {status}");
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            Done::Published(
                outcome.map(|written| if let Reply::Object(object) = written.reply { Some(object) } else { None }),
            )
        });
    }
}
