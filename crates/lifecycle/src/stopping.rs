//! The steps that end a pod or a container.

use berth_api::{Notice, Time};

use crate::container::Container;
use crate::life::{Ground, Sandbox, Stage, Verdict};
use crate::pod::Role;
use crate::process::{Cause, Health, Process, Progress};
use crate::{Effect, Life, Pod, Signal, Step};

/// What a pod still gets when it is evicted, or its object was removed without waiting, and what a container still
/// gets when its postStart hook has not ended, or its grace period has been spent before its signal.
const LEAST_GRACE_SECONDS: i64 = 2;

impl Life {
    /// Grace runs from when the node first sees the deletion.
    pub(crate) fn notice_the_end(&mut self, pod: &Pod, now: Time, step: &mut Step) {
        let has_failed_init = self.with_role(pod, Role::Init).any(|init| init.has_ended() && !init.has_succeeded());
        let is_done = has_failed_init || self.with_role(pod, Role::Main).all(Container::has_ended);
        let grace = match pod.deletion_grace_seconds {
            Some(seconds) if pod.awaits_release() => seconds,
            _ if pod.is_gone || pod.object.is_deleting() => pod.grace_seconds.min(LEAST_GRACE_SECONDS),
            _ if is_done || pod.was_declared_finished() => pod.grace_seconds,
            _ => return self.mind_the_deadline(pod, now, step),
        };
        self.stop_by(now.plus_seconds(grace));
    }

    fn mind_the_deadline(&mut self, pod: &Pod, now: Time, step: &mut Step) {
        let Some(seconds) = pod.deadline_seconds.filter(|_| !self.is_ending()) else { return };
        if step.is_due(self.accepted_at.plus_seconds(seconds), now) {
            let message = "Pod was active on the node longer than the specified deadline".into();
            self.condemn(
                pod,
                Verdict { ground: Ground::Deadline, reason: "DeadlineExceeded".into(), message },
                now,
                step,
            );
        }
    }

    pub(crate) fn with_role<'a>(&'a self, pod: &'a Pod, role: Role) -> impl Iterator<Item = &'a Container> {
        self.containers.iter().enumerate().filter(move |(index, _)| pod.role(*index) == role).map(|(_, it)| it)
    }

    fn is_ending(&self) -> bool {
        matches!(self.stage, Stage::Stopping { .. } | Stage::Finished)
    }

    /// A pod that is ending anyway is only hurried.
    pub(crate) fn condemn(&mut self, pod: &Pod, verdict: Verdict, now: Time, step: &mut Step) {
        let is_late = verdict.ground == Ground::Deadline;
        if !self.is_ending() {
            let notice = Notice::warning(&pod.object, event_reason(&verdict.reason), &verdict.message);
            step.notices.push(Notice { warning: !is_late, ..notice });
            self.verdict = Some(Box::new(verdict));
        }
        self.stop_by(now.plus_seconds(if is_late {
            pod.grace_seconds
        } else {
            pod.grace_seconds.min(LEAST_GRACE_SECONDS)
        }));
    }

    fn stop_by(&mut self, deadline: Time) {
        match &mut self.stage {
            Stage::Stopping { kill_at } => *kill_at = deadline.min(*kill_at),
            Stage::Finished => {}
            stage => *stage = Stage::Stopping { kill_at: deadline },
        }
    }

    pub(crate) fn stop_containers(&mut self, pod: &Pod, now: Time, step: &mut Step) {
        let (kill_at, mut is_needed) = (self.kill_time(), false);
        for (index, container) in self.containers.iter_mut().enumerate().rev() {
            let (id, role) = (container.id.clone(), pod.role(index));
            if let Some(process) = container.process_mut() {
                if let Some(kill_at) = kill_at {
                    // No status has shown it running, so it has no work to finish.
                    let soon = (process.health == Health::InPostStart).then(|| now.plus_seconds(LEAST_GRACE_SECONDS));
                    process.stop_by(soon.map_or(kill_at, |soon| soon.min(kill_at)), Cause::PodEnds, now);
                }
                begin(pod, index, process, now, step);
                let must_wait = is_needed && role == Role::Sidecar && kill_at.is_some();
                let signal = next_signal(pod, index, process, must_wait, now, step);
                step.effects.extend(signal.map(|signal| Effect::Signal(id, signal)));
            }
            is_needed |= container.is_active() && role != Role::Ephemeral;
        }
    }

    pub(crate) fn finish(&mut self, step: &mut Step) {
        if self.kill_time().is_some() && !self.containers.iter().any(Container::is_active) {
            self.containers.iter_mut().for_each(Container::cancel_restart);
            self.stage = Stage::Finished;
        }
        if !self.is_finished() || !matches!(self.sandbox, Sandbox::Waiting(_) | Sandbox::Ready) {
            return;
        }
        self.sandbox = Sandbox::Removing;
        step.effects.push(Effect::RemoveSandbox);
        // What an evicted pod has written must not go on filling the node.
        if self.verdict.as_ref().is_some_and(|it| matches!(it.ground, Ground::StorageLimit | Ground::Pressure)) {
            let runs = self.containers.iter().flat_map(|it| it.earlier_id().into_iter().chain([it.id.clone()]));
            step.effects.extend(runs.map(Effect::Discard));
        }
    }
}

/// An Event's reason comes from a fixed list, while a resource can have any name.
fn event_reason(reason: &str) -> &'static str {
    const KNOWN: [&str; 10] = [
        "DeadlineExceeded",
        "Evicted",
        "NodeAffinity",
        "NodePorts",
        "OutOfcpu",
        "OutOfephemeral-storage",
        "OutOfmemory",
        "OutOfpods",
        "PodOSNotSupported",
        "SysctlForbidden",
    ];
    KNOWN.into_iter().find(|known| *known == reason).unwrap_or("OutOfResource")
}

/// Announces a stop that is new, and picks its first step.
fn begin(pod: &Pod, index: usize, process: &mut Process, now: Time, step: &mut Step) {
    let Some(stop) = process.stop.as_mut().filter(|stop| stop.progress == Progress::New) else { return };
    let (spec, name) = (&pod.containers[index], &pod.containers[index].name);
    let message = match (stop.cause, stop.cause.failure()) {
        (_, Some(check)) => format!("Container {name} failed {check}, and is stopped"),
        (Cause::NewImage, _) => format!("Container {name} definition changed, will be restarted"),
        (Cause::Resize, _) => format!("Container {name} resize requires restart"),
        _ => format!("Stopping container {name}"),
    };
    step.notices.push(Notice::normal(&pod.object, "Killing", message));
    stop.progress = match pod.role(index) {
        _ if stop.kill_at <= now => Progress::Due,
        _ if spec.lifecycle.pre_stop.is_some() && process.health > Health::InPostStart => Progress::InPreStop,
        Role::Sidecar => Progress::Queued,
        _ => Progress::Due,
    };
}

fn next_signal(
    pod: &Pod,
    index: usize,
    process: &mut Process,
    must_wait: bool,
    now: Time,
    step: &mut Step,
) -> Option<Signal> {
    let (stop, name) = (process.stop.as_mut()?, &pod.containers[index].name);
    let advice = "or change spec.terminationGracePeriodSeconds";
    if matches!(stop.progress, Progress::InPreStop | Progress::Queued) {
        let is_in_hook = stop.progress == Progress::InPreStop;
        if (is_in_hook || must_wait) && !step.is_due(stop.kill_at, now) {
            return None;
        }
        let message = format!("The preStop hook of container {name} outlasted its grace period; shorten it, {advice}");
        step.notices.extend(is_in_hook.then(|| Notice::warning(&pod.object, "FailedPreStopHook", message)));
        (stop.progress, stop.spared_until) = (Progress::Due, now.plus_seconds(LEAST_GRACE_SECONDS));
    }
    let signal = if step.is_due(stop.kill_at.max(stop.spared_until), now) { Signal::Kill } else { Signal::Stop };
    match stop.progress {
        Progress::Sent(sent) if sent >= signal => return None,
        Progress::Sent(_) if process.health > Health::InPostStart => {
            let message = format!(
                "Container {name} outlasted its grace period and was killed; make it exit on SIGTERM, {advice}"
            );
            step.notices.push(Notice::warning(&pod.object, "GracePeriodExceeded", message));
        }
        _ => {}
    }
    stop.progress = Progress::Sent(signal);
    Some(signal)
}
