//! A node's own HTTPS server. It has the kubelet's paths, and answers only the cluster's servers.

use std::sync::Arc;

use berth_api::resource::PODS;
use berth_api::{Client, Key, NodeStreams, Object, ProcessRequest, Status};
use futures_util::FutureExt;
use tokio::net::TcpListener;

use super::exposition;
use crate::listener::{self, Answerer};
use crate::request::Request;
use crate::response::{self, Response, TEXT};
use crate::sessions::{forward, process};
use crate::{logs, route};

/// Runs for ever. Whoever gets through the handshake may do anything, so `tls` must admit only the servers.
pub async fn serve_agent(
    node: Arc<dyn NodeStreams>,
    client: Arc<dyn Client>,
    listener: TcpListener,
    tls: rustls::ServerConfig,
) {
    let greet = move |_, _: Option<&[u8]>| -> Answerer {
        let (node, client) = (node.clone(), client.clone());
        Box::new(move |request| {
            let (node, client) = (node.clone(), client.clone());
            let outcome = async move { answer(node, &*client, &route::segments(&request), request).await };
            outcome.map(|outcome| outcome.unwrap_or_else(|status| response::failure(&status))).boxed()
        })
    };
    listener::accept_all(listener, tls, Arc::new(greet)).await;
}

pub async fn answer(
    node: Arc<dyn NodeStreams>,
    client: &dyn Client,
    segments: &[String],
    mut request: Request,
) -> Result<Response, Status> {
    let path: Vec<_> = segments.iter().map(String::as_str).collect();
    match path[..] {
        ["healthz"] => Ok(response::whole(TEXT, "ok")),
        ["metrics", "resource"] => Ok(response::whole(exposition::MEDIA, exposition::write(&node.usage().await?))),
        ["containerLogs", namespace, name, container] => {
            let (pod, wanted) = (pod(&*node, client, namespace, name).await?, logs::wanted(&request, name, container)?);
            Ok(response::streamed(TEXT, node.logs(&pod, wanted).await?))
        }
        [action @ ("attach" | "exec"), namespace, name, container] => {
            let [stdin, stdout, stderr, tty] = ["input", "output", "error", "tty"].map(|name| request.flag(name));
            let command = request.all("command").map(str::to_owned).collect();
            let wanted = ProcessRequest { container: container.into(), command, stdin, stdout, stderr, tty };
            let pod = pod(&*node, client, namespace, name).await?;
            process::serve(&*node, &pod, action, wanted, &mut request).await
        }
        ["portForward", namespace, name] => {
            let pod = pod(&*node, client, namespace, name).await?;
            forward::serve(node, pod, forward::ports(&request, "port")?, &mut request)
        }
        _ => Err(route::unknown_path()),
    }
}

async fn pod(node: &dyn NodeStreams, client: &dyn Client, namespace: &str, name: &str) -> Result<Arc<Object>, Status> {
    let key = Key::new(PODS, namespace, name);
    let found = client.get(&key).await?.filter(|pod| pod.value()["spec"]["nodeName"] == node.name());
    found.ok_or_else(|| Status::not_found(&key))
}
