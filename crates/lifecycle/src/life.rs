//! The state machine of a pod.

use std::net::IpAddr;

use berth_api::{JsonExt, Notice, Time, exact_time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::container::{Container, Delay, Run, State};
use crate::pod::RestartPolicy;
use crate::{ContainerId, Effect, Exit, Fault, Machine, Outcome, Pod, Signal, support};

/// Between tries at a sandbox, or at a container that lacks an image or a ConfigMap.
const RETRY_SECONDS: i64 = 2;
/// What a pod still gets when its object was removed without waiting.
const FORCED_GRACE_SECONDS: i64 = 2;

/// Everything that the node knows about a pod. It is saved before its effects are carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub(crate) stage: Stage,
    pub(crate) sandbox: Sandbox,
    /// The last that it had. A finished pod keeps showing it.
    pub(crate) address: Option<IpAddr>,
    pub(crate) containers: Vec<Container>,
    pub(crate) accepted_at: Time,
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
pub(crate) enum Sandbox {
    Waiting(Delay),
    Creating,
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
    fn is_due(&mut self, time: Time, now: Time) -> bool {
        if time > now {
            self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
        }
        time <= now
    }
}

impl Life {
    pub fn new(pod: &Pod, machine: &Machine, now: Time) -> Self {
        let status = pod.object.value().unset("status");
        let shown = || ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| status[list].items());
        let container = |spec: &crate::pod::Container| {
            let shown = shown().find(|shown| shown["name"] == spec.name.as_str()).unwrap_or(&Value::Null);
            Container::new(&pod.object.uid, &spec.name, &spec.image, shown)
        };
        Self {
            stage: if machine.is_simulated { Stage::Live } else { Stage::New },
            sandbox: Sandbox::Waiting(Delay::default()),
            address: status["podIP"].text().parse().ok(),
            containers: pod.containers.iter().map(container).collect(),
            accepted_at: Time::of(&status["startTime"]).unwrap_or(now),
        }
    }

    /// Forgets the effects that were in flight when the agent stopped, and names the runs that may exist, each with
    /// whether it was known to be running. `observe` must hear what became of them before the next `step`.
    pub fn resume(&mut self) -> Vec<(usize, ContainerId, bool)> {
        if self.sandbox != Sandbox::Removed {
            self.sandbox = Sandbox::Waiting(Delay::default());
        }
        let active = self.containers.iter_mut().enumerate().filter(|(_, container)| container.is_active());
        let reset = |(index, container): (usize, &mut Container)| {
            let was_running = matches!(container.state, State::Running(..));
            match &mut container.state {
                State::Running(_, stop) => stop.iter_mut().for_each(|stop| stop.sent = None),
                state => *state = State::Waiting(Delay::default()),
            }
            (index, container.id.clone(), was_running)
        };
        active.map(reset).collect()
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
        if self.stage == Stage::New {
            self.stage = admit(pod, step);
        }
        self.notice_the_end(pod, now);
        match self.stage {
            Stage::Live => self.keep_running(pod, now, step),
            Stage::Stopping { kill_at } => self.containers.iter_mut().for_each(|container| container.stop_by(kill_at)),
            _ => {}
        }
        self.send_signals(pod, now, step);
        if matches!(self.stage, Stage::Stopping { .. }) && !self.containers.iter().any(Container::is_active) {
            self.containers.iter_mut().for_each(Container::cancel_restart);
            self.stage = Stage::Finished;
        }
        if self.is_finished() && matches!(self.sandbox, Sandbox::Waiting(_) | Sandbox::Ready) {
            self.sandbox = Sandbox::Removing;
            step.effects.push(Effect::RemoveSandbox);
        }
    }

    pub fn observe(&mut self, pod: &Pod, outcome: Outcome, now: Time, step: &mut Step) {
        let retry = |fault| Delay { until: now.plus_seconds(RETRY_SECONDS), fault: Some(fault) };
        match outcome {
            Outcome::SandboxCreated(Ok(address)) => (self.sandbox, self.address) = (Sandbox::Ready, Some(address)),
            Outcome::SandboxCreated(Err(fault)) => {
                step.notices.push(Notice::warning(&pod.object, "FailedCreatePodSandBox", fault.explain(pod, 0)));
                self.sandbox = Sandbox::Waiting(retry(fault));
            }
            Outcome::SandboxRemoved => self.sandbox = Sandbox::Removed,
            Outcome::Started(index, Ok(started)) => {
                let container = &mut self.containers[index];
                if !matches!(container.state, State::Running(..)) {
                    container.state = State::Running(started, None);
                    step.notices.push(Notice::normal(
                        &pod.object,
                        "Started",
                        format!("Started container {}", container.id.name),
                    ));
                }
                step.effects.push(Effect::AwaitExit(index, container.id.clone()));
            }
            Outcome::Started(index, Err(fault)) if fault.ends_the_run() => {
                let code = if fault == Fault::MemoryLimitAtStart { 137 } else { 128 };
                self.end_run(pod, index, Exit { at: now, code, fault: Some(fault) }, step);
            }
            Outcome::Started(index, Err(fault)) => {
                let container = &mut self.containers[index];
                if container.state != State::Starting(Some(fault.clone())) {
                    step.notices.push(Notice::warning(&pod.object, "Failed", fault.explain(pod, index)));
                }
                container.state = State::Waiting(retry(fault));
            }
            Outcome::Exited(index, exit) => self.end_run(pod, index, exit, step),
        }
    }

    fn end_run(&mut self, pod: &Pod, index: usize, exit: Exit, step: &mut Step) {
        if let Some(fault) = &exit.fault {
            step.notices.push(Notice::warning(&pod.object, fault.reason(), fault.explain(pod, index)));
        }
        let container = &mut self.containers[index];
        let (started, was_replaced) = match &container.state {
            State::Running(started, stop) => (Some(started.clone()), stop.is_some()),
            _ => (None, false),
        };
        let wants_another_run = match pod.spec.restart_policy {
            RestartPolicy::Always if index >= pod.init_count => true,
            RestartPolicy::Always | RestartPolicy::OnFailure => !exit.is_success(),
            RestartPolicy::Never => false,
        };
        if self.stage != Stage::Live || !(wants_another_run || was_replaced) {
            container.state = State::Ended(Run { started, exit });
            return;
        }
        step.effects.extend(container.earlier_id(1).map(Effect::Discard));
        container.restart_after(Run { started, exit });
        if container.backoff_seconds() > 0 {
            let message = format!("Back-off restarting failed container {}", container.id.name);
            step.notices.push(Notice::warning(&pod.object, "BackOff", message));
        }
    }

    /// Grace runs from when the node first sees the deletion.
    fn notice_the_end(&mut self, pod: &Pod, now: Time) {
        let own_grace = pod.spec.termination_grace_period_seconds;
        let (inits, others) = self.containers.split_at(pod.init_count);
        let has_ended = |container: &Container| matches!(container.state, State::Ended(_));
        let grace = match pod.deletion_grace_seconds {
            Some(seconds) if pod.awaits_release() => seconds,
            _ if pod.is_gone || pod.object.is_deleting() => own_grace.min(FORCED_GRACE_SECONDS),
            _ if others.iter().all(has_ended) || inits.iter().any(|init| has_ended(init) && !init.has_succeeded()) => 0,
            _ if pod.was_declared_finished() => own_grace,
            _ => return,
        };
        let deadline = now.plus_seconds(grace);
        match &mut self.stage {
            Stage::Stopping { kill_at } => *kill_at = deadline.min(*kill_at),
            Stage::Finished => {}
            stage => *stage = Stage::Stopping { kill_at: deadline },
        }
    }

    fn keep_running(&mut self, pod: &Pod, now: Time, step: &mut Step) {
        if matches!(&self.sandbox, Sandbox::Waiting(delay) if step.is_due(delay.until, now)) {
            self.sandbox = Sandbox::Creating;
            step.effects.push(Effect::CreateSandbox);
        }
        let current_init = self.current_init(pod);
        for (index, (container, spec)) in self.containers.iter_mut().zip(&pod.containers).enumerate() {
            let has_new_image = container.image != spec.image;
            let may_start = self.sandbox == Sandbox::Ready && current_init.is_none_or(|current| current == index);
            match &container.state {
                State::Waiting(delay) if may_start && (has_new_image || step.is_due(delay.until, now)) => {
                    (container.state, container.image) = (State::Starting(delay.fault.clone()), spec.image.clone());
                    step.effects.push(Effect::Start(index, container.id.clone()));
                }
                State::Running(..) if has_new_image => {
                    container.stop_by(now.plus_seconds(pod.spec.termination_grace_period_seconds))
                }
                _ => {}
            }
        }
    }

    /// The init container that everything after it waits for.
    pub(crate) fn current_init(&self, pod: &Pod) -> Option<usize> {
        self.containers[..pod.init_count].iter().position(|init| !init.has_succeeded())
    }

    fn send_signals(&mut self, pod: &Pod, now: Time, step: &mut Step) {
        for Container { id, state, .. } in &mut self.containers {
            let State::Running(_, Some(stop)) = state else { continue };
            let signal = if step.is_due(stop.kill_at, now) { Signal::Kill } else { Signal::Stop };
            if stop.sent >= Some(signal) {
                continue;
            }
            step.notices.push(match stop.sent.replace(signal) {
                None => Notice::normal(&pod.object, "Killing", format!("Stopping container {}", id.name)),
                Some(_) => {
                    let advice = "make it exit on SIGTERM, or change spec.terminationGracePeriodSeconds";
                    let message = format!("Container {} outlasted its grace period and was killed; {advice}", id.name);
                    Notice::warning(&pod.object, "GracePeriodExceeded", message)
                }
            });
            step.effects.push(Effect::Signal(id.clone(), signal));
        }
    }
}

fn admit(pod: &Pod, step: &mut Step) -> Stage {
    let spec = pod.object.value().unset("spec");
    let (refused, warned) = (support::refused(&spec), support::warned(&spec));
    if !warned.is_empty() {
        let message = format!("this node does not act on {}", warned.join(", "));
        step.notices.push(Notice::warning(&pod.object, "Unsupported", message));
    }
    if refused.is_empty() {
        return Stage::Live;
    }
    let message = format!("this node does not support {}, so the pod will not start", refused.join(", "));
    step.notices.push(Notice::warning(&pod.object, "Unsupported", &message));
    Stage::Refused(message)
}
