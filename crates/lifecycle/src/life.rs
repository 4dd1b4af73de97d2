//! The state of a pod, and the steps that start it and keep it running.

use std::net::IpAddr;

use berth_api::{JsonExt, Notice, Time, exact_time};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use crate::container::{Container, Delay, State};
use crate::pod::Role;
use crate::process::{Cause, Progress};
use crate::resize::Pending;
use crate::{ContainerId, Effect, Fault, Machine, Pod};

/// Between tries at a sandbox, or at a container that lacks a ConfigMap or the like.
pub const RETRY_SECONDS: i64 = 2;

/// Everything that the node knows about a pod. It is saved before its effects are carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub(crate) stage: Stage,
    /// Set if the node has ended the pod, which then counts as failed.
    pub(crate) verdict: Option<Box<Verdict>>,
    /// `None` once they are prepared.
    pub(crate) volumes: Option<Delay>,
    pub(crate) sandbox: Sandbox,
    /// The last that it had. A finished pod keeps showing it.
    pub(crate) address: Option<IpAddr>,
    pub(crate) containers: Vec<Container>,
    /// How many init containers have succeeded or, being sidecars, have started once.
    pub(crate) inits_done: usize,
    pub(crate) pending_resize: Option<Box<Pending>>,
    #[serde(with = "exact_time")]
    pub(crate) accepted_at: Time,
    /// Then it needs no admission, volumes or images.
    pub(crate) is_simulated: bool,
}

/// A pod only ever moves down this list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    New,
    /// It asks for what the node cannot give, so it waits to be deleted.
    Refused(String),
    Live,
    Stopping {
        #[serde(with = "exact_time")]
        kill_at: Time,
    },
    Finished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub ground: Ground,
    pub reason: SmolStr,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Ground {
    Admission,
    Deadline,
    StorageLimit,
    Pressure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Sandbox {
    Waiting(Delay),
    Creating(Option<Fault>),
    Ready,
    Removing,
    Removed,
}

#[derive(Debug, Default)]
pub struct Step {
    pub effects: Vec<Effect>,
    pub notices: Vec<Notice>,
    /// When to step again if nothing happens first.
    pub wake_at: Option<Time>,
}

impl Step {
    /// Whether `time` has come. If not, the next step is no later than that.
    pub(crate) fn is_due(&mut self, time: Time, now: Time) -> bool {
        if time > now {
            self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
        }
        time <= now
    }
}

impl Life {
    pub fn new(pod: &Pod, machine: &Machine, now: Time) -> Self {
        let status = pod.object.only(&["status"]).unset("status");
        let lists = ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"];
        let container = |spec: &crate::pod::Container| {
            let shown = lists.iter().flat_map(|list| status[list].items()).find(|it| it["name"] == spec.name.as_str());
            Container::new(&pod.object.uid, spec, shown.unwrap_or(&Value::Null))
        };
        let containers: Vec<_> = pod.containers.iter().map(container).collect();
        let last_begun =
            (0..containers.len()).rfind(|it| containers[*it].has_run() && pod.role(*it) != Role::Ephemeral);
        Self {
            stage: if machine.is_simulated || last_begun.is_some() { Stage::Live } else { Stage::New },
            verdict: None,
            volumes: (!machine.is_simulated).then(Delay::default),
            sandbox: Sandbox::Waiting(Delay::default()),
            address: status["podIP"].text().parse().ok(),
            containers,
            inits_done: last_begun.unwrap_or(0).min(pod.init_count),
            pending_resize: None,
            accepted_at: Time::of(&status["startTime"]).unwrap_or(now),
            is_simulated: machine.is_simulated,
        }
    }

    /// Whether it can be the record of `pod`. After a restore from a backup, it may know of more containers.
    pub fn suits(&self, pod: &Pod) -> bool {
        self.containers.len() <= pod.containers.len()
    }

    /// Forgets the effects that were in flight when the agent stopped, and names the runs that may exist, each with
    /// whether it was known to be running. `observe` must hear what became of them before the next `step`.
    pub fn resume(&mut self) -> Vec<(usize, ContainerId, bool)> {
        if self.sandbox != Sandbox::Removed {
            self.sandbox = Sandbox::Waiting(Delay::default());
        }
        self.volumes = (!self.is_simulated).then(Delay::default);
        let mut runs = Vec::new();
        for (index, container) in self.containers.iter_mut().enumerate() {
            runs.extend(container.is_active().then(|| (index, container.id.clone(), container.process().is_some())));
            match &mut container.state {
                State::Running(process) => {
                    let signalled = process.stop.iter_mut().filter(|stop| matches!(stop.progress, Progress::Sent(_)));
                    signalled.for_each(|stop| stop.progress = Progress::Due);
                }
                State::Fetching(_) | State::Starting(_) => container.state = State::Waiting(Delay::default()),
                State::Waiting(_) | State::Ended(_) => {}
            }
        }
        runs
    }

    /// The node has not yet said whether it takes the pod.
    pub fn is_new(&self) -> bool {
        self.stage == Stage::New
    }

    /// No container runs, and none will.
    pub fn is_finished(&self) -> bool {
        self.stage == Stage::Finished
    }

    pub fn is_cleaned_up(&self) -> bool {
        self.sandbox == Sandbox::Removed
    }

    /// When the grace period ends, if the pod is being stopped.
    pub fn kill_time(&self) -> Option<Time> {
        if let Stage::Stopping { kill_at } = self.stage { Some(kill_at) } else { None }
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.address
    }

    pub fn step(&mut self, pod: &Pod, now: Time, step: &mut Step) {
        for spec in pod.containers.iter().skip(self.containers.len()) {
            self.containers.push(Container::new(&pod.object.uid, spec, &Value::Null));
        }
        for (container, spec) in self.containers.iter_mut().zip(&pod.containers) {
            container.process_mut().into_iter().for_each(|process| process.skip_absent_checks(spec));
        }
        while self.current_init(pod).is_some_and(|index| self.lets_the_next_start(pod, index)) {
            self.inits_done += 1;
        }
        self.notice_the_end(pod, now, step);
        if self.stage == Stage::Live {
            self.keep_running(pod, now, step);
        }
        self.stop_containers(pod, now, step);
        self.finish(step);
    }

    /// The init container that everything after it waits for.
    pub(crate) fn current_init(&self, pod: &Pod) -> Option<usize> {
        Some(self.inits_done).filter(|index| *index < pod.init_count)
    }

    fn lets_the_next_start(&self, pod: &Pod, index: usize) -> bool {
        let init = &self.containers[index];
        if pod.role(index) == Role::Sidecar { init.has_started() } else { init.has_succeeded() }
    }

    fn keep_running(&mut self, pod: &Pod, now: Time, step: &mut Step) {
        if let (None, Sandbox::Waiting(delay)) = (&self.volumes, &self.sandbox)
            && step.is_due(delay.until, now)
        {
            self.sandbox = Sandbox::Creating(delay.fault.clone());
            step.effects.push(Effect::CreateSandbox);
        }
        for (index, spec) in pod.containers.iter().enumerate() {
            let (may_start, container) = (self.may_start(pod, index), &mut self.containers[index]);
            match &mut container.state {
                State::Running(process) if container.image != spec.image => {
                    process.stop_by(now.plus_seconds(pod.grace_seconds), Cause::NewImage, now);
                }
                State::Waiting(_) | State::Fetching(_) if container.image != spec.image => {
                    (container.state, container.image) = (State::Waiting(Delay::default()), spec.image.clone());
                    container.forget_failed_pulls();
                }
                _ => {}
            }
            if may_start && matches!(&container.state, State::Waiting(delay) if step.is_due(delay.until, now)) {
                self.try_again(pod, index, now, step);
            }
        }
        self.restart_for_resize(pod, now);
    }

    fn may_start(&self, pod: &Pod, index: usize) -> bool {
        // Programs rely on a postStart hook to hold back the containers after theirs.
        let holds_back = |earlier: usize| {
            pod.containers[earlier].lifecycle.post_start.is_some() && self.containers[earlier].is_coming_up()
        };
        self.sandbox == Sandbox::Ready
            && match pod.role(index) {
                Role::Init | Role::Sidecar => index <= self.inits_done,
                Role::Main => self.current_init(pod).is_none() && !(pod.init_count..index).any(holds_back),
                Role::Ephemeral => true,
            }
    }

    /// A try that got past the image does not fetch it again.
    fn try_again(&mut self, pod: &Pod, index: usize, now: Time, step: &mut Step) {
        let container = &mut self.containers[index];
        let fault = container.fault().cloned();
        if self.is_simulated || fault.as_ref().is_some_and(|fault| !fault.is_about_image()) {
            return self.start(index, step);
        }
        if container.pull_at > now && matches!(fault, Some(Fault::Pull(_) | Fault::ImageMissing)) {
            let message = format!("Back-off pulling image {:?}", container.image);
            step.notices.push(Notice::normal(&pod.object, "BackOff", message));
        }
        container.state = State::Fetching(fault);
    }

    pub(crate) fn start(&mut self, index: usize, step: &mut Step) {
        let container = &mut self.containers[index];
        container.state = State::Starting(container.fault().cloned());
        (container.applied, container.failed_resize) = (container.granted, None);
        step.effects.push(Effect::Start(index, container.id.clone()));
    }
}
