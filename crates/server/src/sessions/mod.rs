//! `exec`, `attach` and `portforward`, over WebSocket and SPDY. Servers and agents speak them with the same code.

mod channels;
pub mod forward;
mod handshake;
mod link;
pub mod process;
mod spdy;
pub mod upstream;

use berth_api::session::{Input, Inputs};
use berth_api::{JsonExt, ProcessRequest, Reason, Status};
use berth_registry::Options;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::Server;
use crate::request::Request;
use crate::response::{self, Response};
use crate::route::Target;
pub use handshake::{Accepted, accept, is_base64, is_websocket, move_token_to_header};
pub use link::Link;

/// The messages that wait between two tasks. A full queue holds up its sender, and in the end the other side's TCP.
const QUEUE: usize = 4;

pub async fn open(server: &Server, target: &Target, mut request: Request) -> Result<Response, Status> {
    let Target { key, subresource, .. } = target;
    let mut settings = settings(subresource, &request)?;
    let warnings = admit(server, target, &request, &mut settings).await?;
    let object = server.registry.store().get(key).ok_or_else(|| Status::not_found(key))?;
    let pod = object.value();
    let unbound = || Reason::BadRequest.because(format!("pod {} does not have a host assigned", key.name));
    let node = || server.nodes.find(pod["spec"]["nodeName"].as_str().ok_or_else(unbound)?);
    let unreadable = |error| Reason::InternalError.because(format!("a webhook made the options unreadable: {error}"));
    let mut response = if *subresource == "portforward" {
        let ports = Option::<Vec<u16>>::deserialize(&settings["ports"]).map_err(unreadable)?;
        forward::serve(node()?, object, ports.unwrap_or_default(), &mut request)?
    } else {
        let mut wanted = ProcessRequest::deserialize(&settings).map_err(unreadable)?;
        wanted.container = container(&pod, &wanted.container)?.into();
        process::serve(&*node()?, &object, subresource, wanted, &mut request).await?
    };
    response::warn(&mut response, warnings.iter().map(String::as_str));
    Ok(response)
}

/// Returns the warnings.
pub async fn admit(
    server: &Server,
    to: &Target,
    request: &Request,
    settings: &mut Value,
) -> Result<Vec<String>, Status> {
    let options = Options { user: request.user.clone(), ..Options::default() };
    server.registry.admit_connection(&to.key, to.subresource, settings, options).await
}

/// The parameters, as the object that admission is shown.
fn settings(subresource: &str, request: &Request) -> Result<Value, Status> {
    let mut settings = json!({});
    if subresource == "portforward" {
        settings.set("ports", Some(forward::ports(request, "ports")?).filter(|ports| !ports.is_empty()));
        return Ok(settings);
    }
    for flag in ["stdin", "stdout", "stderr", "tty"] {
        settings.set(flag, request.flag(flag).then_some(true));
    }
    settings.set("container", Some(request.text("container")).filter(|name| !name.is_empty()));
    settings.set("command", (subresource == "exec").then(|| request.all("command").collect::<Value>()));
    Ok(settings)
}

/// The name may be left out for a pod with one container.
pub fn container<'a>(pod: &'a Value, wanted: &str) -> Result<&'a str, Status> {
    let names = |list: &'static str| pod["spec"][list].items().iter().map(|container| container["name"].text());
    let all: Vec<_> = ["containers", "initContainers", "ephemeralContainers"].into_iter().flat_map(names).collect();
    let found = match wanted {
        "" if names("containers").count() == 1 => all.first(),
        _ => all.iter().find(|name| **name == wanted),
    };
    found.copied().ok_or_else(|| {
        let (pod, all) = (pod["metadata"]["name"].text(), all.join(" "));
        Reason::BadRequest.because(match wanted {
            "" => format!("a container name must be specified for pod {pod}, choose one of: [{all}]"),
            _ => format!("container {wanted} is not valid for pod {pod}, choose one of: [{all}]"),
        })
    })
}

fn inputs() -> (mpsc::Sender<Input>, Inputs) {
    let (sender, mut receiver) = mpsc::channel(QUEUE);
    (sender, stream::poll_fn(move |context| receiver.poll_recv(context)).boxed())
}
