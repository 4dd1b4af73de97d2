//! Servers take a new executable in turns. Each reports in a Lease of its own, and `status.executable` gives the turn.

use berth_api::resource::LEASES;
use berth_api::{JsonExt, Key, Object, Time};
use berth_view::View;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::progress::{Fault, Progress};

const NAMESPACE: &str = "kube-system";
const PREFIX: &str = "berth-server-";
const ANNOTATION: &str = "berth.dev/server";
const SILENCE_SECONDS: i64 = 30;

/// It may only gain fields, since servers of two releases read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerReport {
    /// For people.
    pub name: String,
    /// The node in its process.
    pub node: Option<String>,
    pub allows_upgrades: bool,
    /// The release whose executable it has settled on. Empty for the installed one.
    pub running: String,
    /// It is restarting, or a new executable is on trial.
    pub is_switching: bool,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub image: String,
    pub why: String,
}

/// `status.executable`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Turn {
    /// The release whose executable the servers should run.
    pub image: String,
    /// The Lease of the one server that may switch to it now.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub server: String,
    /// What `image` was when an upgrade last completed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub settled_image: String,
}

impl Turn {
    pub fn in_status(status: &Value) -> Self {
        Self::deserialize(&status["executable"]).unwrap_or_default()
    }

    pub(crate) fn show_in(&self, status: &mut Value) {
        status.set("executable", (!self.image.is_empty()).then(|| json!(self)));
    }
}

impl ServerReport {
    pub fn key(id: &str) -> Key {
        Key::new(LEASES, NAMESPACE, format!("{PREFIX}{id}"))
    }

    pub fn is_key(key: &Key) -> bool {
        key.resource == LEASES && key.namespace == NAMESPACE && key.name.starts_with(PREFIX)
    }

    pub fn of(lease: &Object) -> Option<Self> {
        let lease = Self::is_key(&lease.key).then(|| lease.content())?;
        serde_json::from_str(lease["metadata"]["annotations"][ANNOTATION].text()).ok()
    }

    pub fn to_lease(&self, now: Time) -> Value {
        json!({
            "metadata": {"annotations": {ANNOTATION: json!(self).to_string()}},
            "spec": {"holderIdentity": self.name, "renewTime": now.precise()},
        })
    }

    /// While any server is, all renew their Leases.
    pub fn is_behind(&self, image: &str) -> bool {
        self.is_switching || (self.allows_upgrades && self.running != image)
    }
}

pub fn reports(view: &View) -> Vec<(&Object, ServerReport)> {
    view.list(LEASES, NAMESPACE).filter_map(|lease| Some((lease.as_ref(), ServerReport::of(lease)?))).collect()
}

/// Gives the turn, and returns whether every server that allows it runs the executable.
pub fn advance(turn: &mut Turn, view: &View, now: Time, progress: &mut Progress) -> bool {
    let servers = reports(view);
    let behind: Vec<_> = servers.iter().filter(|(_, report)| report.is_behind(&turn.image)).collect();
    if servers.is_empty() {
        progress.wait(None, "the servers", "none has reported");
        return false;
    }
    // A server keeps its turn until it is through, so one that fails stops the rest.
    let holder = behind.iter().find(|(lease, _)| lease.key.name == turn.server);
    let holder = holder.or(behind.iter().find(|(_, report)| report.is_switching));
    let Some((lease, report)) = holder.or(behind.first()) else {
        turn.server.clear();
        return true;
    };
    let is_silent = |lease: &Object| {
        Time::of(&lease.content()["spec"]["renewTime"]).is_none_or(|time| time.plus_seconds(SILENCE_SECONDS) < now)
    };
    let silent = servers.iter().find(|(other, _)| is_silent(other) && (holder.is_none() || other.key == lease.key));
    if holder.is_some() || silent.is_none() {
        turn.server = lease.key.name.to_string();
    }
    let failure = report.failure.as_ref().filter(|failure| failure.image == turn.image);
    let (lease, report, state) = match (silent, failure) {
        (Some((lease, report)), _) => (
            lease,
            report,
            format!("it is silent; if it is gone for good, delete the Lease {NAMESPACE}/{}", lease.key.name),
        ),
        (_, Some(Failure { why, .. })) => {
            progress.faults.push((Fault::ExecutableFailed, format!("server {}: {why}", report.name)));
            (lease, report, why.clone())
        }
        _ if report.is_switching => (lease, report, "the new executable is on trial".into()),
        _ => (lease, report, "it is fetching the executable".into()),
    };
    progress.wait(Some(&lease.key), format!("server {}", report.name), state);
    false
}
