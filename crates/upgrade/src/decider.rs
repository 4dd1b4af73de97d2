//! The decision for the ClusterVersion: accept a release, then levels, servers and pools, in that order.

use std::sync::Arc;
use std::task::Poll;

use berth_api::resource::{CLUSTER_VERSIONS, DEFINITIONS, MACHINE_CONFIG_POOLS, MACHINE_CONFIGS, NAMESPACES, NODES};
use berth_api::{Condition, JsonExt, Key, Notice, Object, Time, Write, find_condition};
use berth_view::{Context, Decider, Decision, Delta, View};
use serde_json::{Value, json};

use crate::levels::Levels;
use crate::progress::{Fault, Progress};
use crate::target::{self, Target};
use crate::{Release, Releases, ServerReport, Turn, history, pools, servers, version_key};

/// Fetching happens outside the view, so no change announces its end.
const FETCH_POLL_MILLIS: i64 = 100;
const REFUSAL_POLL_MILLIS: i64 = 1000;

pub struct Upgrader {
    releases: Arc<dyn Releases>,
    installed_version: &'static str,
    /// The ConfigMap in which each server lists the problems of its `--manifests`.
    manifests_report: Key,
    /// Of the release that is under way. Empty if none is.
    digest: String,
    levels: Levels,
    has_executable: bool,
}

impl Upgrader {
    pub fn new(releases: Arc<dyn Releases>, installed_version: &'static str, manifests_report: Key) -> Self {
        let (digest, levels) = Default::default();
        Self { releases, installed_version, manifests_report, digest, levels, has_executable: false }
    }

    /// Returns whether a new release has begun.
    fn accept(&self, update: &Value, status: &mut Value, context: &Context, decision: &mut Decision) -> bool {
        let (now, target) = (context.now, target::judge(update, status, self.releases.as_ref()));
        if let Target::Accepted { image, release } = &target {
            history::begin(status, &release.version, image, now);
        }
        let (holds, reason, message) = match &target {
            Target::Fetching => {
                decision.wake_by(now.plus_millis(FETCH_POLL_MILLIS));
                (None, "Fetching".into(), format!("Fetching {}", target::image_of(update, status)))
            }
            Target::Refused(refusal) => {
                decision.wake_by(now.plus_millis(REFUSAL_POLL_MILLIS));
                (Some(false), format!("{:?}", refusal.ground), refusal.message.clone())
            }
            _ => (Some(true), "PayloadLoaded".into(), format!("Loaded {}", status["desired"]["version"].text())),
        };
        Condition { kind: "ReleaseAccepted", holds, reason: &reason, message: &message }.set_in(status, now);
        matches!(target, Target::Accepted { .. })
    }

    fn work(&mut self, status: &mut Value, context: &Context, progress: &mut Progress, decision: &mut Decision) {
        let image = status["desired"]["image"].text().to_owned();
        let (state, poll_millis) = match self.releases.fetch(&image, false) {
            Poll::Ready(Ok(release)) => return self.apply(&release, status, context, progress, decision),
            Poll::Ready(Err(refusal)) => {
                progress.faults.push((Fault::ReleaseUnavailable, format!("{image}: {}", refusal.message)));
                (refusal.message, REFUSAL_POLL_MILLIS)
            }
            Poll::Pending => ("it is being fetched".into(), FETCH_POLL_MILLIS),
        };
        progress.wait(None, "the release", state);
        decision.wake_by(context.now.plus_millis(poll_millis));
    }

    fn apply(
        &mut self,
        release: &Release,
        status: &mut Value,
        context: &Context,
        progress: &mut Progress,
        decision: &mut Decision,
    ) {
        let (view, mut turn) = (context.view, Turn::in_status(status));
        // A release without an executable undoes that of an upgrade that was given up.
        let image = if release.has_executable { status["desired"]["image"].text() } else { &turn.settled_image };
        let image = image.to_owned();
        // One for the servers, and one for the pools.
        progress.total += 2 * usize::from(release.has_executable);
        if !self.levels.advance(release, status, context, progress, decision) {
            return pools::retreat(&image, &turn.settled_image, view, decision);
        }
        turn.image = image;
        let mut is_done = turn.image.is_empty() || servers::advance(&mut turn, view, context.now, progress);
        if is_done {
            progress.done += usize::from(release.has_executable);
            is_done = pools::advance(&turn.image, view, progress, decision);
        }
        if is_done {
            turn.settled_image = turn.image.clone();
            history::complete(status, context.now);
        }
        turn.show_in(status);
    }

    fn manifest_problems(&self, view: &View) -> Vec<(Fault, String)> {
        let report = view.get(&self.manifests_report).map(|report| report.content()).unwrap_or_default();
        let has_several = report["data"].entries().count() > 1;
        let mut problems = Vec::new();
        for (server, lines) in report["data"].entries() {
            let place = if has_several { format!("on {server}, ") } else { String::new() };
            problems.extend(lines.text().lines().map(|line| (Fault::ManifestsNotApplied, format!("{place}{line}"))));
        }
        problems
    }
}

impl Decider for Upgrader {
    fn name(&self) -> &'static str {
        "cluster-version"
    }

    fn observe(&mut self, view: &View, delta: &Delta, due: &mut Vec<Key>) {
        let (key, is_under_way) = (delta.key(), !self.digest.is_empty());
        due.extend((key.resource == CLUSTER_VERSIONS).then(|| key.clone()));
        let matters = match key.resource.as_str() {
            // The first namespace is also what sets a new cluster going.
            NAMESPACES => is_under_way || view.get(&version_key()).is_none(),
            DEFINITIONS | MACHINE_CONFIGS | MACHINE_CONFIG_POOLS => is_under_way || self.has_executable,
            NODES => self.has_executable && pools::has_changed_executable(delta),
            _ => *key == self.manifests_report || ServerReport::is_key(key),
        };
        if self.levels.observe(delta, &self.digest) || matters {
            due.push(version_key());
        }
    }

    fn decide(&mut self, key: &Key, context: &mut Context) -> Decision {
        if *key != version_key() {
            return context.view.get(key).and_then(|stray| disown(stray, context.now)).into_iter().collect();
        }
        let Some(object) = context.view.get(key) else {
            return Write::create(key.clone(), json!({"spec": {"clusterID": cluster_id(context.view)}})).into();
        };
        let (value, now) = (object.content(), context.now);
        if value["spec"]["clusterID"].text().is_empty() {
            return Write::amend(object, json!({"spec": {"clusterID": cluster_id(context.view)}})).into();
        }
        let (update, mut status) = (&value["spec"]["desiredUpdate"], value["status"].clone());
        let (mut decision, mut progress) = (Decision::default(), Progress::default());
        status.set("observedGeneration", object.generation);
        history::note_installed(&mut status, self.installed_version, now);
        let has_begun = self.accept(update, &mut status, context, &mut decision);

        let is_under_way = history::is_under_way(&status);
        let digest = if is_under_way { status["versionHash"].text() } else { "" };
        if has_begun || self.digest != digest {
            (self.digest, self.levels) = (digest.into(), Levels::default());
        }
        let mut turn = Turn::in_status(&status);
        if has_begun {
            // No server starts on the executable of the release before. Work waits until the history shows the new one.
            Turn { server: String::new(), ..turn }.show_in(&mut status);
        } else if is_under_way {
            self.work(&mut status, context, &mut progress, &mut decision);
        } else if !turn.image.is_empty() {
            // A server that is new, or newly allows upgrades, catches up.
            servers::advance(&mut turn, context.view, now, &mut progress);
            pools::ask_for(&turn.image, context.view, &mut decision);
            turn.show_in(&mut status);
        }
        let (wanted, desired) = (target::image_of(update, &status), status["desired"]["image"].text());
        let needed = [wanted, desired].into_iter().filter(|image| history::is_under_way(&status) || *image != desired);
        self.releases.keep_only(&needed.collect::<Vec<_>>());

        progress.faults.extend(self.manifest_problems(context.view));
        progress.show_in(&mut status, now);
        let no_service = "berth asks no update service; name a release with --to-image";
        Condition::new("RetrievedUpdates", false, "NoChannel", no_service).set_in(&mut status, now);
        self.has_executable = !status["executable"].is_null();
        pools::show_exceptions(&mut status, context.view, now);
        if status != value["status"] {
            let (notice, write) =
                (news(object, &value["status"], &status), Write::update_status(object, value, status));
            decision.steps.push(berth_view::Step { write, notice });
        }
        decision
    }
}

/// Says on a ClusterVersion of another name that it does nothing.
fn disown(stray: &Object, now: Time) -> Option<Write> {
    let value = stray.value();
    let (mut status, message) = (value["status"].clone(), "berth acts only on the ClusterVersion named \"version\"");
    status.set("observedGeneration", stray.generation);
    for kind in ["ReleaseAccepted", "Progressing"] {
        Condition::new(kind, false, "WrongName", message).set_in(&mut status, now);
    }
    (status != value["status"]).then(|| Write::update_status(stray, value, status))
}

/// The same for as long as the cluster lives, even if the ClusterVersion is deleted.
fn cluster_id(view: &View) -> String {
    let namespace = ["kube-system", "default"].into_iter().find_map(|name| view.get(&Key::namespace(name)));
    namespace.map_or("00000000-0000-4000-8000-000000000000", |namespace| &namespace.uid).into()
}

fn news(object: &Arc<Object>, before: &Value, after: &Value) -> Option<Notice> {
    let turned = |kind: &str, to: &str| {
        let (old, new) = (find_condition(before, kind), find_condition(after, kind));
        let is_new = old["status"] != to || old["reason"] != new["reason"];
        (!old.is_null() && new["status"] == to && is_new).then(|| new["message"].text())
    };
    (turned("ReleaseAccepted", "False").map(|text| Notice::warning(object, "ReleaseRefused", text)))
        .or_else(|| turned("Failing", "True").map(|text| Notice::warning(object, "Failing", text)))
        .or_else(|| turned("Progressing", "True").map(|text| Notice::normal(object, "UpgradeStarted", text)))
        .or_else(|| turned("Progressing", "False").map(|text| Notice::normal(object, "UpgradeCompleted", text)))
}
