//! What the node serves about its pods: logs, processes, forwarded ports and usage.

mod forward;
mod linger;
mod logs;
mod orphan;
mod rotation;
mod usage;

use async_trait::async_trait;
use berth_api::session::{Inputs, Output, Outputs};
use berth_api::{JsonExt, LogRequest, NodeStreams, NodeUsage, Object, ProcessRequest, Reason, Status};
use berth_runtime::Exec;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};

use crate::Agent;

/// In a pod's spec, and in its status.
const CONTAINER_LISTS: [(&str, &str); 3] = [
    ("containers", "containerStatuses"),
    ("initContainers", "initContainerStatuses"),
    ("ephemeralContainers", "ephemeralContainerStatuses"),
];

#[async_trait]
impl NodeStreams for Agent {
    fn name(&self) -> &str {
        &self.machine.name
    }

    async fn logs(&self, pod: &Object, mut request: LogRequest) -> Result<BoxStream<'static, Bytes>, Status> {
        let life = self.records.load(&pod.uid).ok_or_else(|| "the node has no record of the pod".to_owned());
        let id = life.and_then(|life| life.logged_run(&request.container, request.previous)).map_err(|why| {
            let waiting = waiting(pod, &request.container).filter(|_| !request.previous);
            Reason::BadRequest.because(waiting.unwrap_or(why))
        })?;
        let now = self.clock.now();
        request.since = request.since.or(request.since_seconds.map(|seconds| now.plus_seconds(-i64::from(seconds))));
        let (path, runtime) = (self.runtime.log_file(&id), self.runtime.clone());
        let chunks = logs::read(path, request, async move { drop(runtime.wait(&id).await) }).await;
        chunks.map_err(|error| Reason::InternalError.because(format!("cannot read the log: {error}")))
    }

    async fn process(&self, pod: &Object, request: &ProcessRequest, input: Inputs) -> Result<Outputs, Status> {
        let ProcessRequest { container, command, stdin, tty, .. } = request.clone();
        let id = self.records.current_run(&pod.uid, &container);
        let id = id.map_err(|why| Reason::BadRequest.because(waiting(pod, &container).unwrap_or(why)))?;
        let outputs = if command.is_empty() {
            let input = linger::after_input(input, pod, &container);
            // The container's exit code is in the pod's status. Clients take one here for a failure to attach.
            let quietly = |output| if matches!(output, Output::Exit(_)) { Output::Exit(0) } else { output };
            self.runtime.attach(&id, stdin, input).await.map(|outputs| outputs.map(quietly).boxed())
        } else {
            let outputs = self.runtime.exec(&id, Exec { command, stdin, tty }, input).await;
            if tty { outputs } else { outputs.map(orphan::outliving_client) }
        };
        // Refusing the upgrade would make kubectl try again with another protocol.
        Ok(outputs.unwrap_or_else(|why| stream::iter([Output::Failed(why)]).boxed()))
    }

    async fn forward(&self, pod: &Object, port: u16, input: Inputs) -> Result<Outputs, Status> {
        let refused =
            |error| Reason::ServiceUnavailable.because(format!("cannot connect to localhost:{port}: {error}"));
        Ok(forward::join(self.runtime.dial(&pod.uid, port).await.map_err(refused)?, input))
    }

    async fn usage(&self) -> Result<NodeUsage, Status> {
        Ok(usage::sample(self).await)
    }
}

/// Why a container has not started, in the words that tools look for.
fn waiting(pod: &Object, container: &str) -> Option<String> {
    let status = pod.content().unset("status");
    let mut statuses = CONTAINER_LISTS.iter().flat_map(|(_, list)| status[list].items());
    let state = statuses.find(|shown| shown["name"] == container).map(|shown| &shown["state"]["waiting"]);
    let why = match state.map_or(Some("ContainerCreating"), |state| state["reason"].as_str())? {
        "ErrImagePull" => "image can't be pulled",
        "ImagePullBackOff" => "trying and failing to pull image",
        reason => reason,
    };
    let cause =
        state.and_then(|state| state["message"].as_str()).map(|cause| format!(" ({cause})")).unwrap_or_default();
    Some(format!("container {container:?} in pod {:?} is waiting to start: {why}{cause}", pod.key.name))
}
