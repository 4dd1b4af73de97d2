//! A pod's containers, and why one waits.

use berth_api::{JsonExt, Quantity, Time};
use serde_json::Value;

use super::Case;
use crate::inquiry::{Inquiry, Report, Subject};
use crate::words::{clip, kubectl_in, list, mentions, quoted};
use crate::{Cause, Finding};

pub struct Container<'a> {
    pub name: &'a str,
    /// From the pod's spec, as in `containers[0]`.
    pub path: String,
    pub spec: &'a Value,
    pub status: &'a Value,
    /// An init container that is not a sidecar.
    pub runs_once: bool,
}

impl<'a> Container<'a> {
    /// In the order in which they start.
    pub fn all(pod: &'a Subject) -> Vec<Self> {
        let lists = [("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")];
        let each = |(list, statuses): (&'static str, &'static str)| {
            pod.spec()[list].items().iter().enumerate().map(move |(index, spec)| Self {
                name: spec["name"].text(),
                path: format!("{list}[{index}]"),
                spec,
                status: pod.status()[statuses]
                    .items()
                    .iter()
                    .find(|it| it["name"] == spec["name"])
                    .unwrap_or(&Value::Null),
                runs_once: list == "initContainers" && spec["restartPolicy"] != "Always",
            })
        };
        lists.into_iter().flat_map(each).collect()
    }

    pub fn title(&self) -> String {
        format!("{}container {}", if self.runs_once { "init " } else { "" }, self.name)
    }

    pub fn running_since(&self) -> Option<Time> {
        self.status["state"].get("running").map(|running| Time::of(&running["startedAt"]).unwrap_or_default())
    }

    pub fn memory_limit(&self) -> Option<Quantity> {
        Quantity::of(&self.spec["resources"]["limits"]["memory"])
    }
}

impl Inquiry<'_> {
    pub(super) fn containers(&mut self, case: &Case) -> Option<Report> {
        let mut reports =
            case.containers.iter().filter_map(|container| self.container(case, container)).collect::<Vec<_>>();
        reports.sort_by_key(|report| std::cmp::Reverse(report.findings.first().map(|finding| finding.verdict)));
        let state = reports.first()?.state.clone();
        Some(Report::new(state, reports.into_iter().flat_map(|report| report.findings)))
    }

    fn container(&mut self, case: &Case, container: &Container) -> Option<Report> {
        if let Some(finding) = self.cannot_start(case, container) {
            return Some(Report::new("cannot start", [finding]));
        }
        if let Some(report) = self.restarting(case, container) {
            return Some(report);
        }
        let since = container.running_since()?;
        if container.runs_once {
            let finding = Finding::new(
                Cause::InitContainerRunning,
                format!("{} has run for {}", container.title(), self.age(since)),
            )
            .waiting_if(self.is_recent(since))
            .fix_by("See what it waits for.", logs_command(case, container, false));
            return Some(Report::new("has not started", [self.with_log(finding, case, container)]));
        }
        self.failing_probe(case, container, since).map(|finding| Report::new("is not ready", [finding]))
    }

    fn cannot_start(&mut self, case: &Case, container: &Container) -> Option<Finding> {
        let waiting = &container.status["state"]["waiting"];
        let (message, image) = (waiting["message"].text(), container.spec["image"].text());
        let field = |name: &str| self.field(case.subject, &format!("{}.{name}", container.path));
        Some(match waiting["reason"].text() {
            "" | "ContainerCreating" | "PodInitializing" | "CrashLoopBackOff" => return None,
            "ErrImagePull"
            | "ImagePullBackOff"
            | "RegistryUnavailable"
            | "SignatureValidationFailed"
            | "ImageInspectError" => self.pull_failure(case, container, message),
            "ErrImageNeverPull" => Finding::new(
                Cause::ImageNotPresent,
                format!("the image {image} is not on its node, and its pull policy is Never"),
            )
            .fix(format!("Correct {}.", field("image")))
            .fix("Load the image on the node, or set imagePullPolicy to IfNotPresent."),
            "InvalidImageName" => Finding::new(Cause::InvalidImageName, format!("{image:?} is not a valid image name"))
                .citing([message])
                .fix(format!("Correct {}.", field("image"))),
            "PostStartHookError" => self.failed_hook(case, container).citing([message]),
            _ if message.contains("runAsNonRoot") => Finding::new(
                Cause::RunsAsRoot,
                format!("runAsNonRoot is set, and {} has no user ID other than root's", container.title()),
            )
            .fix(format!("Set {} to a number other than 0.", field("securityContext.runAsUser"))),
            reason => {
                let missing =
                    (reason == "CreateContainerConfigError").then(|| self.missing_variable(case, container, message));
                missing.flatten().unwrap_or_else(|| self.start_error(case, container, message))
            }
        })
    }

    fn pull_failure(&mut self, case: &Case, container: &Container, message: &str) -> Finding {
        let image = container.spec["image"].text();
        // While it backs off, an older kubelet keeps the registry's answer only in an Event.
        let event = case.history.find(|it| it.reason == "Failed" && it.message.contains(&format!("\"{image}\"")));
        let said = event.map_or(message, |event| &event.message);
        let (name, secrets) = (
            self.field(case.subject, &format!("{}.image", container.path)),
            self.field(case.subject, "imagePullSecrets"),
        );
        let words = said.replace(image, "");
        let (why, fix) = if mentions(&words, &["toomanyrequests", "too many requests", "rate limit"]) {
            ("its registry limits the rate of pulls", format!("Wait, or log in through {secrets}."))
        } else if mentions(&words, &["x509", "certificate", "http response to https"]) {
            ("the node does not trust its registry", "Give the node the registry's certificate authority.".into())
        } else if mentions(&words, &["no match for platform", "no matching manifest"]) {
            (
                "it is not built for this node's processor",
                format!("Change {name}, or select nodes by kubernetes.io/arch."),
            )
        } else if mentions(&words, &["dial tcp", "cannot reach", "no such host", "timeout", "connection refused"]) {
            ("its registry cannot be reached", format!("Check the host in {name}, and the node's network."))
        } else if mentions(&words, &["unauthorized", "denied", "forbidden", "authenticat", "authoriz", "credentials"]) {
            (
                "its registry refuses access, or has no such repository",
                format!("Check {name}, and give credentials in {secrets}."),
            )
        } else if mentions(&words, &["not found", "notfound", "manifest unknown", "no such", "not on this node"]) {
            ("there is no such image or tag", format!("Correct {name}."))
        } else {
            ("the pull fails", format!("Check {name}."))
        };
        let named = case.subject.spec()["imagePullSecrets"].items().iter().map(|secret| secret["name"].text());
        let absent: Vec<_> =
            named.filter(|name| self.lacks(&case.pod.key.sibling(berth_api::resource::SECRETS, *name))).collect();
        Finding::new(Cause::ImagePullFailed, format!("the image {image} cannot be pulled, as {why}"))
            .citing([said])
            .citing((!absent.is_empty()).then(|| format!("its pull secret {} does not exist", list(absent))))
            .fix(fix)
    }

    /// A pod whose containers have not been created.
    pub(super) fn before_start(&mut self, case: &Case) -> Vec<Finding> {
        let stages =
            ["FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox", "NetworkNotReady"];
        // The summary of a time-out says less than the failure behind it.
        let telling = case
            .history
            .find(|it| stages.contains(&it.reason.as_str()) && !it.message.starts_with("Unable to attach or mount"));
        let event = telling.or(case.history.latest(&stages));
        let own = case
            .containers
            .iter()
            .map(|it| it.status["state"]["waiting"]["message"].text())
            .find(|text| !text.is_empty());
        let said = own.or(event.map(|event| event.message.as_str())).unwrap_or_default();
        if let Some(finding) = self.missing_volume_source(case, said) {
            return vec![finding];
        }
        let claims = self.claim_faults(case.pod);
        if !claims.is_empty() {
            return claims;
        }
        // The status may say no more than ContainerCreating between two attempts.
        let death = case.containers.iter().find_map(|container| {
            let failure = case.history.find(|it| it.reason == "Failed" && it.may_concern(container.name))?;
            self.early_death(case, container, &failure.message)
        });
        if let Some(finding) = death.filter(|_| event.is_none()) {
            return vec![finding];
        }
        let is_sandbox = event.is_some_and(|event| stages[3..].contains(&event.reason.as_str()));
        vec![if is_sandbox {
            self.sandbox_error(case, said)
        } else if event.is_some() || said.starts_with("MountVolume") {
            self.mount_error(case, said)
        } else {
            let node = case.pod.node.as_deref().unwrap_or_default();
            let step = if case.history.latest(&["Pulling"]).is_some() { "pulling its image" } else { "preparing it" };
            let reason = format!("node {node} has been {step} for {}", self.age(case.pod.bound_at));
            self.starting(case, reason, case.pod.bound_at).citing([said])
        }]
    }

    fn mount_error(&mut self, case: &Case, said: &str) -> Finding {
        if let Some(finding) = self.starved_volume(case, said) {
            return finding;
        }
        if said.contains("Multi-Attach") {
            let claims: Vec<_> = case.pod.shape.claims(&case.pod.key).collect();
            let mut users = claims.iter().flat_map(|(claim, _)| self.users_of(claim));
            if let Some(other) = users.find(|other| other.node.is_some() && other.node != case.pod.node) {
                let state = format!("has its volume attached to node {}", other.node.as_deref().unwrap_or_default());
                return Finding::at(Cause::ClaimInUse, self.refer(&other.key), state)
                    .citing([said])
                    .fix("Remove that pod first. A Deployment with such a volume needs the strategy Recreate.");
            }
        }
        let mut volumes = case.subject.spec()["volumes"].items().iter().enumerate();
        let named = volumes.find(|(_, volume)| said.contains(&format!("volume {}", volume["name"])));
        let path = named.map_or("volumes".into(), |(index, _)| format!("volumes[{index}]"));
        let what = named.map_or("a volume".into(), |(_, volume)| format!("the volume {}", clip(volume["name"].text())));
        Finding::new(Cause::MountFailed, format!("its node cannot mount {what}"))
            .citing([said])
            .fix(format!("Correct {}, or provide what it names.", self.field(case.subject, &path)))
    }

    pub(super) fn with_log(&self, mut finding: Finding, case: &Case, container: &Container) -> Finding {
        let source = (case.pod.key.clone(), container.name.into());
        let log = self.snapshot.logs.get(&source);
        finding.log = Some(source);
        log.inspect(|log| finding.quote(log));
        finding
    }
}

pub fn logs_command(case: &Case, container: &Container, previous: bool) -> String {
    let key = &case.pod.key;
    let previous = if previous { " --previous" } else { "" };
    format!("{} logs {} -c {}{previous}", kubectl_in(&key.namespace), quoted(&key.name), quoted(container.name))
}
