//! Why a container ended.

use berth_api::{JsonExt, Time};
use serde_json::Value;

use super::Case;
use super::container::{Container, logs_command};
use crate::inquiry::{Inquiry, Report};
use crate::words::{count, span};
use crate::{Cause, Finding};

/// A container that has run this long is not in a loop, however long its last run was.
pub const LOOP_SECONDS: i64 = 1800;
/// It ended with its node, through no fault of its own.
const NODE_RESTARTS: [&str; 3] = ["Unknown", "ContainerStatusUnknown", "Terminated"];
const SIGKILL: i64 = 137;
const SIGTERM: i64 = 143;

impl Inquiry<'_> {
    pub(super) fn restarting(&mut self, case: &Case, container: &Container) -> Option<Report> {
        let (state, restarts) = (&container.status["state"], container.status["restartCount"].int());
        let Some(end) = state.get("terminated").or(container.status["lastState"].get("terminated")) else {
            // A node forgets the last run when it removes dead containers.
            return (state["waiting"]["reason"] == "CrashLoopBackOff").then(|| {
                let reason = format!("{} keeps ending, and its node no longer says how", container.title());
                let finding = Finding::new(Cause::ContainerCrashed, reason)
                    .citing([count(restarts, "restart")])
                    .fix_by("Read its log, and correct what it reports.", logs_command(case, container, true));
                Report::new("keeps restarting", [self.with_log(finding, case, container)])
            });
        };
        let policy = container.spec.get("restartPolicy").unwrap_or(&case.subject.spec()["restartPolicy"]);
        let may_finish = container.runs_once || policy == "Never" || policy == "OnFailure";
        if may_finish && state["terminated"]["exitCode"] == 0 {
            return None;
        }
        if let Some(since) = container.running_since() {
            // Between two crashes it looks well. It has recovered once it clearly outlives its last run.
            let last_run = run_time(end).map_or(0, |time| time.as_secs() as i64);
            let is_early = self.is_recent(since) || self.now < since.plus_seconds((2 * last_run).min(LOOP_SECONDS));
            if !is_early || last_run > LOOP_SECONDS || NODE_RESTARTS.contains(&end["reason"].text()) {
                return None;
            }
        }
        let finding = self.exit(case, container, end);
        let tally = (restarts > 0).then(|| count(restarts, "restart"));
        let timing =
            run_time(end).filter(|time| !time.is_zero()).map(|time| format!("its last run took {}", span(time)));
        let finding = finding.citing([tally.into_iter().chain(timing).collect::<Vec<_>>().join("; ")]);
        Some(match restarts {
            _ if policy == "Never" => Report::new("has a failed container", [finding]),
            1 if container.status["ready"].flag() => Report::new("has just restarted", [finding.warning()]),
            _ => Report::new("keeps restarting", [finding]),
        })
    }

    pub(super) fn exit(&mut self, case: &Case, container: &Container, end: &Value) -> Finding {
        let (code, said, title) = (end["exitCode"].int(), end["message"].text(), container.title());
        let has_run = ["Error", "Completed"].contains(&end["reason"].text());
        if let Some(finding) = self.early_death(case, container, said).filter(|_| !has_run) {
            return finding;
        }
        match end["reason"].text() {
            "OOMKilled" => return self.out_of_memory(case, container),
            "StartError" | "ContainerCannotRun" => return self.start_error(case, container, said),
            _ => {}
        }
        if let Some(finding) = self.stopped_by_node(case, container, end) {
            return finding;
        }
        let field = self.field(case.subject, &format!("{}.command", container.path));
        let logs = logs_command(case, container, container.status["state"].get("terminated").is_none());
        let finding = match code {
            0 => Finding::new(
                Cause::ContainerExits,
                format!("{title} finishes with code 0, and its restart policy starts it again"),
            )
            .fix(format!("Keep the program in the foreground, in {field}."))
            .fix("If it is meant to finish, run it as a Job."),
            126 | 127 => Finding::new(
                Cause::CommandNotRunnable,
                format!("{title} exits with code {code}, a shell's sign of a command that it cannot run"),
            )
            .likely_if(true)
            .fix(format!("Correct {field}, or its arguments.")),
            _ => {
                let signal = [(134, "SIGABRT"), (SIGKILL, "SIGKILL"), (139, "SIGSEGV"), (SIGTERM, "SIGTERM")]
                    .into_iter()
                    .find(|it| it.0 == code);
                let signal = signal.map(|(_, name)| format!(" ({name})")).unwrap_or_default();
                Finding::new(Cause::ContainerCrashed, format!("{title} exits with code {code}{signal}"))
                    .fix_by("Read its log, and correct what it reports.", logs)
            }
        };
        self.with_log(finding.citing([said]), case, container)
    }

    fn out_of_memory(&self, case: &Case, container: &Container) -> Finding {
        let Some(limit) = container.memory_limit() else {
            let field = self.field(case.subject, &format!("{}.resources.requests.memory", container.path));
            let reason = format!("{} was killed when its pod or node ran out of memory", container.title());
            return Finding::new(Cause::OutOfMemory, reason).fix(format!("Set {field} to what it really uses."));
        };
        let reason = format!("{} was killed at its memory limit of {limit}", container.title());
        self.raise_memory(Finding::new(Cause::OutOfMemory, reason), case, container)
    }

    /// A probe or a hook made the node stop it. Its exit code then says nothing.
    fn stopped_by_node(&self, case: &Case, container: &Container, end: &Value) -> Option<Finding> {
        let (code, started) = (end["exitCode"].int(), Time::of(&end["startedAt"]).unwrap_or_default());
        let waiting = container.status["state"]["waiting"]["message"].text();
        // A kubelet drops repeated Events, so an old one still counts if the exit looks like an answer to a signal.
        let was_stopped_for = |what: &str| {
            let told = case
                .history
                .find(|event| event.message.starts_with(&format!("Container {} failed {what}", container.name)));
            waiting.contains(&format!("failed its {what}"))
                || told.is_some_and(|it| it.time >= started || [0, SIGKILL, SIGTERM].contains(&code))
        };
        let hook =
            case.history.find(|event| event.reason == "FailedPostStartHook" && event.may_concern(container.name));
        if container.spec["lifecycle"]["postStart"].is_object() && (hook.is_some() || was_stopped_for("postStart")) {
            return Some(self.failed_hook(case, container).citing(hook.map(|event| event.line())));
        }
        let mut probes =
            ["startup", "liveness"].into_iter().filter(|kind| container.spec[format!("{kind}Probe")].is_object());
        if let Some(kind) = probes.clone().find(|kind| was_stopped_for(kind)) {
            return Some(self.probe(case, container, kind));
        }
        let suspect = probes.next_back().filter(|_| [SIGKILL, SIGTERM].contains(&code))?;
        Some(
            self.probe(case, container, suspect)
                .likely_if(true)
                .citing([format!("it was stopped by a signal (exit code {code})")]),
        )
    }

    pub(super) fn failed_hook(&self, case: &Case, container: &Container) -> Finding {
        let field = self.field(case.subject, &format!("{}.lifecycle.postStart", container.path));
        Finding::new(Cause::HookFailed, format!("the postStart hook of {} fails", container.title()))
            .fix(format!("Correct {field}."))
    }
}

fn run_time(end: &Value) -> Option<std::time::Duration> {
    let started = Time::of(&end["startedAt"]).filter(|time| time.millis() > 0)?;
    Some(Time::of(&end["finishedAt"])?.since(started))
}
