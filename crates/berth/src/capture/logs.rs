//! Fetches the end of a container's log.

use berth_api::{Key, check_name, check_subdomain};
use berth_snapshot::{LOG_BYTES, LOG_LINES, Log, SavedLogs};

use super::masks::Masks;
use crate::client::Remote;

#[derive(Clone)]
pub enum Logs {
    Live(Remote, Masks),
    Saved(SavedLogs),
}

impl Logs {
    pub async fn read(&self, pod: &Key, container: &str) -> Result<Log, String> {
        self.read_runs(pod, container, true).await
    }

    /// Without `has_restarted`, a cluster is not asked for the previous run.
    pub(super) async fn read_runs(&self, pod: &Key, container: &str, has_restarted: bool) -> Result<Log, String> {
        let (remote, masks) = match self {
            Self::Saved(saved) => return saved.read(pod, container).ok_or_else(|| "its log was not saved".into()),
            Self::Live(remote, masks) => (remote, masks),
        };
        let run = async |previous: bool| match previous && !has_restarted {
            true => Err(String::new()),
            false => fetch(remote, pod, container, previous).await.map(|text| masks.apply(&pod.namespace, text)),
        };
        match tokio::join!(run(false), run(true)) {
            (Err(problem), Err(_)) => Err(problem),
            (current, previous) => {
                Ok(Log { current: current.unwrap_or_default(), previous: previous.unwrap_or_default() })
            }
        }
    }
}

/// A node that is down keeps the server waiting for much longer.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

/// A kubelet sends this as if it were the log, when the container has just been removed.
const KUBELET_EXCUSE: &str = "unable to retrieve container logs for ";

async fn fetch(remote: &Remote, pod: &Key, container: &str, previous: bool) -> Result<String, String> {
    let Key { namespace, name, .. } = pod;
    check_name(namespace)
        .and(check_subdomain(name))
        .and(check_name(container))
        .map_err(|why| format!("a name {why}"))?;
    let query = format!("container={container}&previous={previous}&tailLines={LOG_LINES}&limitBytes={LOG_BYTES}");
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/log?{query}");
    let answer = tokio::time::timeout(PATIENCE, remote.fetch(&path)).await.map_err(|_| "its node does not answer")?;
    let text = String::from_utf8_lossy(answer.map_err(|status| status.message)?.body()).into_owned();
    if text.starts_with(KUBELET_EXCUSE) { Err(text) } else { Ok(text) }
}
