//! Makes the check's namespace, marks nodes, and undoes both.

use std::time::Duration;

use anyhow::{Result, bail};
use berth_api::resource::PODS;
use berth_api::{Action, Client, DeleteOptions, JsonExt, Key, Reason, Status, Write};
use serde_json::{Value, json};

use super::pods::LABEL;
use super::stage::Stage;
use crate::output::note;
use crate::up::Interrupts;

/// On a node that the check has cordoned, so that it never opens one that someone else has closed.
const CORDONED_BY: &str = "berth.dev/cordoned-by-check";
const ATTEMPTS: u32 = 10;
const PAUSE: Duration = Duration::from_millis(100);

/// Repeats what lost a race or got no answer. What is gone counts as done.
async fn persist(attempt: impl AsyncFn() -> Result<(), Status>) -> Result<(), Status> {
    for number in 1..ATTEMPTS {
        match attempt().await {
            Err(status) if status.reason == Reason::NotFound => return Ok(()),
            Err(status) if !is_refusal(&status) => tokio::time::sleep(PAUSE * number).await,
            outcome => return outcome,
        }
    }
    attempt().await
}

/// Whether the server surely did nothing, and would do nothing the next time.
fn is_refusal(status: &Status) -> bool {
    use Reason::*;
    matches!(status.reason, AlreadyExists | BadRequest | Forbidden | Invalid | Unauthorized)
}

impl Stage {
    pub async fn open(&self) -> Result<()> {
        let (key, name) = (Key::namespace(&self.namespace), &self.namespace);
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"labels": {LABEL: "namespace"}}});
        match self.write(Write::create(key, namespace)).await {
            Ok(_) => Ok(()),
            Err(status) if status.reason == Reason::AlreadyExists => {
                bail!("namespace {name} exists; the check deletes its namespace afterwards, so it needs a new one")
            }
            Err(status) if is_refusal(&status) => bail!("cannot create the namespace {name}: {status}"),
            Err(status) => bail!("cannot create the namespace {name}: {status}; if it appears, delete it"),
        }
    }

    pub async fn cordon(&self, node: &Key) -> Result<(), Status> {
        self.amend_node(node, |node| {
            let patch =
                json!({"metadata": {"annotations": {CORDONED_BY: self.namespace}}, "spec": {"unschedulable": true}});
            (!node["spec"]["unschedulable"].flag()).then_some(patch)
        })
        .await
    }

    pub async fn taint(&self, node: &Key) -> Result<(), Status> {
        self.amend_node(node, |node| {
            let own = json!({"key": LABEL, "value": self.namespace, "effect": "NoExecute"});
            Some(json!({"spec": {"taints": self.foreign_taints(node).chain([own]).collect::<Value>()}}))
        })
        .await
    }

    fn foreign_taints<'a>(&'a self, node: &'a Value) -> impl Iterator<Item = Value> + 'a {
        let is_own = |taint: &Value| taint["key"] == LABEL && taint["value"] == self.namespace;
        node["spec"]["taints"].items().iter().filter(move |taint| !is_own(taint)).cloned()
    }

    async fn amend_node(&self, key: &Key, patch_for: impl Fn(&Value) -> Option<Value>) -> Result<(), Status> {
        self.marked_nodes.lock().insert(key.clone());
        persist(async || {
            let node = self.remote.get(key).await?.ok_or_else(|| Status::not_found(key))?;
            let Some(patch) = patch_for(&node.content()) else { return Ok(()) };
            self.write(Write::amend(&node, patch)).await.map(drop)
        })
        .await
    }

    /// Gives a sentence for each node that stays marked.
    pub async fn restore_nodes(&self) -> Vec<String> {
        let undo = |node: &Value| {
            let taints: Vec<_> = self.foreign_taints(node).collect();
            if node["metadata"]["annotations"][CORDONED_BY] == self.namespace {
                return Some(
                    json!({"metadata": {"annotations": {CORDONED_BY: null}}, "spec": {"unschedulable": null, "taints": taints}}),
                );
            }
            (taints.len() < node["spec"]["taints"].items().len()).then(|| json!({"spec": {"taints": taints}}))
        };
        let (nodes, mut left) = (self.marked_nodes.lock().clone(), Vec::new());
        for node in nodes {
            match self.amend_node(&node, undo).await {
                Ok(()) => drop(self.marked_nodes.lock().remove(&node)),
                Err(status) => left.push(format!(
                    "node {name} may be cordoned or tainted ({status}): run `kubectl uncordon {name}` and `kubectl taint node {name} {LABEL}-`",
                    name = node.name
                )),
            }
        }
        left
    }

    fn deletion(&self, key: &Key) -> Write {
        let grace_period_seconds = (key.resource == PODS).then_some(self.pods.brief_grace_seconds.into());
        let options = DeleteOptions { grace_period_seconds, ..DeleteOptions::default() };
        Write { key: key.clone(), subresource: "", action: Action::Delete(options) }
    }

    /// Makes room for the next scenario. Whatever this misses is left to `close`.
    pub async fn clear(&self) {
        self.restore_nodes().await;
        let made = std::mem::take(&mut *self.made.lock());
        futures_util::future::join_all(made.iter().map(|key| self.write(self.deletion(key)))).await;
        let path = format!("/api/v1/namespaces/{}/pods?limit=1", self.namespace);
        let is_empty = async || {
            Ok(crate::capture::fetch_json(&self.remote, &path).await?["items"].items().is_empty().then_some(()))
        };
        self.within(self.slack, is_empty).await.ok();
    }

    /// A further interrupt ends only the wait for the namespace to go.
    pub async fn close(&self, interrupts: &mut Interrupts) -> Result<(), Vec<String>> {
        drop(self.writing.write().await);
        let (mut left, key) = (self.restore_nodes().await, Key::namespace(&self.namespace));
        let pods: Vec<_> =
            self.made.lock().iter().filter(|key| key.resource == PODS).map(|key| self.deletion(key)).collect();
        futures_util::future::join_all(pods.into_iter().map(|write| self.write(write))).await;
        let name = &self.namespace;
        let delete = async || match self.write(self.deletion(&key)).await {
            Err(status) if status.reason == Reason::Conflict => Ok(()),
            outcome => outcome.map(drop),
        };
        if let Err(status) = persist(delete).await {
            left.push(format!("namespace {name} is left ({status}): run `kubectl delete namespace {name}`"));
            return Err(left);
        }
        let is_gone = tokio::select! {
            gone = self.within(self.timeout, async || Ok(self.get(&key).await?.is_null().then_some(()))) => matches!(gone, Ok(Some(()))),
            _ = interrupts.next() => false,
        };
        if !is_gone {
            note(format_args!(
                "Namespace {name} is deleted but not yet gone; `berth why namespace/{name}` says what holds it"
            ));
        }
        if left.is_empty() { Ok(()) } else { Err(left) }
    }
}
