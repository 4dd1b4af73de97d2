//! The check's pods. They meet the `restricted` Pod Security Standard, and ask for no resources.

use berth_api::{JsonExt, Key, Reason, Status};
use berth_image::OWN_IMAGE;
use serde_json::{Value, json};

use super::fleet::{self, OS_LABEL, Usable};
use crate::client::Remote;

/// On all that the check makes, and the key of its taint.
pub const LABEL: &str = "berth.dev/check";
const USUAL_IMAGE: &str = "busybox:1.37";
const NOBODY: u32 = 65534;

/// What a pod does on SIGTERM.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Exits,
    Ignores,
}

pub struct Pods {
    pub image: String,
    /// OpenShift gives each namespace its own user IDs, and refuses others.
    picks_users: bool,
    selects_linux: bool,
    /// Short, yet the node must confirm that the pod has stopped. It is 0 if a node would never do that.
    pub brief_grace_seconds: u8,
}

impl Pods {
    pub async fn for_cluster(remote: &Remote, image: Option<String>) -> Result<Self, Status> {
        let nodes = match fleet::usable(remote).await {
            Err(status) if status.reason == Reason::Forbidden => Vec::new(),
            nodes => nodes?,
        };
        Ok(Self {
            image: image.unwrap_or_else(|| image_for(&nodes)),
            picks_users: remote.fetch("/apis/security.openshift.io/v1").await.is_ok(),
            brief_grace_seconds: nodes.iter().all(|node| !node.runtime().is_empty()).into(),
            selects_linux: nodes.iter().all(|node| node.facts.labels.get(OS_LABEL).is_some()),
        })
    }

    /// A pod, or a template, that has the label `name`.
    pub fn plain(&self, name: &str) -> Value {
        self.running(name, Manner::Exits, self.brief_grace_seconds.into())
    }

    /// It is ready only once it handles signals, since process 1 ignores those that come earlier.
    pub fn timed(&self, name: &str, manner: Manner, grace_seconds: u64) -> Value {
        let mut pod = self.running(name, manner, grace_seconds);
        let mut probe = json!({"periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 30});
        match self.image.as_str() {
            OWN_IMAGE => probe.set("tcpSocket", json!({"port": 8080})),
            _ => probe.set("exec", json!({"command": ["sh", "-c", "test -e /dev/shm/ready"]})),
        }
        pod["spec"]["containers"][0].set("readinessProbe", probe);
        pod
    }

    fn running(&self, name: &str, manner: Manner, grace_seconds: u64) -> Value {
        let mut container = json!({
            "name": "main", "image": self.image, "imagePullPolicy": "IfNotPresent",
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        });
        let ignores = manner == Manner::Ignores;
        if self.image == OWN_IMAGE {
            container.set("args", ignores.then(|| json!(["--ignore-term"])));
        } else {
            let handler = if ignores { "" } else { "exit 0" };
            let script = format!("trap '{handler}' TERM; : >/dev/shm/ready; sleep 86400 & wait");
            container.set("command", json!(["sh", "-c", script]));
        }
        let mut spec = json!({
            "containers": [container], "terminationGracePeriodSeconds": grace_seconds,
            "automountServiceAccountToken": false, "enableServiceLinks": false,
            "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        });
        spec["securityContext"].set("runAsUser", (!self.picks_users).then_some(NOBODY));
        spec["securityContext"].set("runAsNonRoot", (!self.picks_users).then_some(true));
        spec.set("nodeSelector", self.selects_linux.then(|| json!({OS_LABEL: "linux"})));
        let mut metadata = json!({"labels": {LABEL: name}});
        metadata.set("annotations", ignores.then(|| json!({"simulated.berth.dev/ignore-sigterm": "true"})));
        json!({"metadata": metadata, "spec": spec})
    }

    pub fn deployment(&self, name: &str, replicas: usize) -> Value {
        let spec =
            json!({"replicas": replicas, "selector": {"matchLabels": {LABEL: name}}, "template": self.plain(name)});
        json!({"metadata": {"labels": {LABEL: name}}, "spec": spec})
    }
}

/// Leaves the placing to the scheduler, so that the pod gets its reasons if it does not fit.
pub fn pinned(mut pod: Value, node: &Key) -> Value {
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    pod["spec"].set("affinity", json!({"nodeAffinity": required}));
    pod
}

/// Prefers one that needs no registry.
fn image_for(nodes: &[Usable]) -> String {
    let shells = |node: &Usable| {
        let names = node.status["images"].items().iter().flat_map(|image| image["names"].items());
        let is_busybox = |name: &&str| name.rsplit('/').next().is_some_and(|last| last.starts_with("busybox:"));
        names.map(JsonExt::text).filter(is_busybox).map(String::from).collect::<Vec<_>>()
    };
    let Some(first) = nodes.first() else { return USUAL_IMAGE.into() };
    if nodes.iter().all(|node| ["berth", "simulated"].contains(&node.runtime())) {
        return OWN_IMAGE.into();
    }
    let shared = shells(first).into_iter().find(|name| nodes.iter().all(|node| shells(node).contains(name)));
    shared.unwrap_or_else(|| USUAL_IMAGE.into())
}
