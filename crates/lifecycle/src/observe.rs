//! How the outcome of an effect or a chore changes a pod's state.

use berth_api::{Notice, Time};

use crate::container::{Container, Delay, Run, State};
use crate::life::{Ground, RETRY_SECONDS, Sandbox, Stage, Verdict};
use crate::pod::{RestartPolicy, Role};
use crate::process::{Cause, Health, Process, Progress};
use crate::{Effect, Exit, Fault, Hook, Life, Outcome, Pod, Rejection, Started, Step, Watch, support};

/// The pause grows with the wait. An object that a volume lacked ends it early.
const LAST_VOLUME_RETRY_SECONDS: i64 = 60;
/// The termination messages of all containers together.
const MAX_LAST_WORDS_BYTES: usize = 12 << 10;

impl Life {
    pub fn observe(&mut self, pod: &Pod, outcome: Outcome, now: Time, step: &mut Step) {
        let evicted = |ground, message| Verdict { ground, reason: "Evicted".into(), message };
        match outcome {
            Outcome::Admitted(Ok(())) => self.admitted(pod, step),
            Outcome::Admitted(Err(Rejection { reason, message })) => {
                let message = format!("Pod was rejected: {message}");
                self.condemn(pod, Verdict { ground: Ground::Admission, reason, message }, now, step);
            }
            Outcome::VolumesPrepared(Ok(())) => self.volumes = None,
            Outcome::VolumesPrepared(Err(why)) => {
                let fault = Fault::Config(why.clone());
                if self.volumes.as_ref().is_none_or(|delay| delay.fault.as_ref() != Some(&fault)) {
                    step.notices.push(Notice::warning(&pod.object, "FailedMount", why));
                }
                let seconds =
                    (now.since(self.accepted_at).as_secs() as i64 / 2).clamp(RETRY_SECONDS, LAST_VOLUME_RETRY_SECONDS);
                self.volumes = Some(Delay { until: now.plus_seconds(seconds), fault: Some(fault) });
            }
            Outcome::SandboxCreated(Ok(address)) => (self.sandbox, self.address) = (Sandbox::Ready, Some(address)),
            Outcome::SandboxCreated(Err(fault)) => {
                if self.sandbox != Sandbox::Creating(Some(fault.clone())) {
                    step.notices.push(Notice::warning(&pod.object, "FailedCreatePodSandBox", fault.explain(pod, 0)));
                }
                self.sandbox = Sandbox::Waiting(retry(fault, now));
            }
            Outcome::SandboxRemoved => self.sandbox = Sandbox::Removed,
            Outcome::Fetched(index, Ok(())) => self.start(index, step),
            Outcome::Started(index, Ok(started)) => self.started(pod, index, started, step),
            Outcome::Started(index, Err(fault)) if fault.ends_the_run() => {
                let code = if fault == Fault::MemoryLimitAtStart { 137 } else { 128 };
                self.end_run(pod, index, Exit { at: now, code, fault: Some(fault) }, String::new(), step);
            }
            Outcome::Fetched(index, Err(fault)) | Outcome::Started(index, Err(fault)) => {
                self.put_off(pod, index, fault, now, step);
            }
            Outcome::Hooked(index, hook, outcome) => self.hooked(pod, index, hook, outcome, now, step),
            Outcome::Probed(index, watch, has_passed) => self.probed(pod, index, watch, has_passed, now),
            Outcome::Exited(index, exit, last_words) => self.end_run(pod, index, exit, last_words, step),
            Outcome::Reserved(outcome) => self.reserved(pod, outcome, step),
            Outcome::Resized(index, outcome) => self.resized(pod, index, outcome, now, step),
            Outcome::OverLimit(message) => self.condemn(pod, evicted(Ground::StorageLimit, message), now, step),
            Outcome::Evicted(message) => self.condemn(pod, evicted(Ground::Pressure, message), now, step),
        }
    }

    fn admitted(&mut self, pod: &Pod, step: &mut Step) {
        self.grant(pod);
        self.stage = support::check_pod(pod).err().map_or(Stage::Live, |why| {
            let message = format!("{why}, so the pod will not start");
            step.notices.push(Notice::warning(&pod.object, "Unsupported", &message));
            Stage::Refused(message)
        });
    }

    fn started(&mut self, pod: &Pod, index: usize, started: Started, step: &mut Step) {
        let container = &mut self.containers[index];
        if container.process().is_none() {
            container.state = State::Running(Process { started, health: Health::InPostStart, stop: None });
            container.forget_failed_pulls();
            let name = &container.id.name;
            if !self.is_simulated {
                step.notices.push(Notice::normal(&pod.object, "Created", format!("Created container: {name}")));
            }
            step.notices.push(Notice::normal(&pod.object, "Started", format!("Started container {name}")));
        }
        step.effects.push(Effect::AwaitExit(index, container.id.clone()));
    }

    fn put_off(&mut self, pod: &Pod, index: usize, fault: Fault, now: Time, step: &mut Step) {
        let container = &mut self.containers[index];
        if container.fault() != Some(&fault) {
            let reason = if fault == Fault::MayNotPull { fault.reason() } else { "Failed" };
            step.notices.push(Notice::warning(&pod.object, reason, fault.explain(pod, index)));
        }
        if fault.is_about_image() || matches!(container.state, State::Fetching(_)) {
            container.put_off_pulling(now);
        }
        container.state = State::Waiting(retry(fault, now));
    }

    fn hooked(&mut self, pod: &Pod, index: usize, hook: Hook, outcome: Result<(), String>, now: Time, step: &mut Step) {
        let Some(process) = self.containers[index].process_mut() else { return };
        if let Err(why) = &outcome {
            let reason = if hook == Hook::PostStart { "FailedPostStartHook" } else { "FailedPreStopHook" };
            let message = format!("{hook:?}Hook failed for container {}: {why}", pod.containers[index].name);
            step.notices.push(Notice::warning(&pod.object, reason, message));
        }
        match (hook, outcome) {
            (Hook::PostStart, Ok(())) => process.health = Health::Starting,
            (Hook::PostStart, Err(_)) => {
                process.stop_by(now.plus_seconds(pod.grace_seconds), Cause::PostStartHook, now)
            }
            (Hook::PreStop, _) => process.stop.iter_mut().for_each(|stop| stop.progress = Progress::Queued),
        }
    }

    fn probed(&mut self, pod: &Pod, index: usize, watch: Watch, has_passed: bool, now: Time) {
        let Some(process) = self.containers[index].process_mut() else { return };
        let kill_at = || now.plus_seconds(pod.probe(index, watch, None).grace_seconds.unwrap_or(pod.grace_seconds));
        match watch {
            Watch::Startup if has_passed => process.health = Health::Started,
            Watch::Startup => process.stop_by(kill_at(), Cause::StartupProbe, now),
            Watch::Liveness => process.stop_by(kill_at(), Cause::LivenessProbe, now),
            Watch::Readiness | Watch::Recovery => process.health = Health::Ready,
            Watch::Lapse => process.health = Health::Unready,
        }
    }

    fn end_run(&mut self, pod: &Pod, index: usize, exit: Exit, mut last_words: String, step: &mut Step) {
        if let Some(fault) = &exit.fault {
            step.notices.push(Notice::warning(&pod.object, fault.reason(), fault.explain(pod, index)));
        }
        last_words.truncate(last_words.floor_char_boundary(MAX_LAST_WORDS_BYTES / pod.containers.len()));
        let went_with_node = matches!(exit.fault, Some(Fault::Lost | Fault::Interrupted));
        let container = &mut self.containers[index];
        let process = container.process();
        let cause = process.and_then(|process| Some(process.stop.as_ref()?.cause));
        let run = Box::new(Run { started: process.map(|it| it.started.clone()), exit, cause, last_words });
        if self.stage != Stage::Live || !wants_another_run(pod, index, &run) {
            container.state = State::Ended(run);
            return;
        }
        step.effects.extend(container.earlier_id().map(Effect::Discard));
        container.restart_after(run);
        if container.backoff_seconds() > 0 {
            let message = format!("Back-off restarting failed container {}", container.id.name);
            step.notices.push(Notice::warning(&pod.object, "BackOff", message));
        }
        // Under any other policy, the API does not let an init container that has succeeded run again.
        if went_with_node && pod.restart_policy == RestartPolicy::Always {
            self.initialize_again(pod, step);
        }
    }

    /// What the init containers had set up has gone with the pod's namespaces.
    fn initialize_again(&mut self, pod: &Pod, step: &mut Step) {
        if self.with_role(pod, Role::Main).chain(&self.containers[..pod.init_count]).any(Container::is_active) {
            return;
        }
        self.inits_done = 0;
        for init in &mut self.containers[..pod.init_count] {
            if let State::Ended(run) = init.state.clone() {
                step.effects.extend(init.earlier_id().map(Effect::Discard));
                init.forget_crashes();
                init.restart_after(run);
            }
        }
    }
}

fn retry(fault: Fault, now: Time) -> Delay {
    Delay { until: now.plus_seconds(RETRY_SECONDS), fault: Some(fault) }
}

fn wants_another_run(pod: &Pod, index: usize, run: &Run) -> bool {
    match (pod.role(index), pod.restart_policy) {
        (Role::Ephemeral, _) => false,
        (Role::Sidecar, _) | (Role::Main, RestartPolicy::Always) => true,
        (_, RestartPolicy::Never) => run.cause.is_some_and(Cause::is_replacement),
        _ => !run.exit.is_success() || run.cause.is_some(),
    }
}
