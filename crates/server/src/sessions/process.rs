//! Joins a client to a process in a container.

use std::collections::BTreeMap;
use std::future::ready;
use std::time::Duration;

use berth_api::session::{Input, Output, Outputs};
use berth_api::{NodeStreams, Object, ProcessRequest, Reason, Status};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::channels::{self, Address, Outlet};
use super::spdy::{Frame, Side, Spdy};
use super::{Accepted, Link, handshake, is_base64, is_websocket};
use crate::request::Request;
use crate::response::Response;

pub const V4: &str = "v4.channel.k8s.io";
const OVER_WEBSOCKET: [&str; 6] =
    ["v5.channel.k8s.io", V4, "v4.base64.channel.k8s.io", "channel.k8s.io", "base64.channel.k8s.io", ""];
const OVER_SPDY: [&str; 5] = [V4, "v3.channel.k8s.io", "v2.channel.k8s.io", "channel.k8s.io", ""];

/// SPDY's names for the streams, in the order of WebSocket's numbers.
const STREAMS: [&str; 5] = ["stdin", "stdout", "stderr", "error", "resize"];
pub const SET_UP_TIMEOUT: Duration = Duration::from_secs(30);
/// Lets what a client sent just before it left reach the process.
const PARTING: Duration = Duration::from_secs(1);
const MAX_SIZE_BYTES: usize = 1 << 10;

/// Streams go by their names.
struct Client {
    /// No bytes means that the stream has ended.
    received: BoxStream<'static, (&'static str, Option<Bytes>)>,
    outlets: BTreeMap<&'static str, Outlet>,
}

#[derive(Deserialize)]
struct Size {
    #[serde(alias = "Width")]
    width: u16,
    #[serde(alias = "Height")]
    height: u16,
}

/// `action` is `exec` or `attach`.
pub async fn serve(
    node: &dyn NodeStreams,
    pod: &Object,
    action: &str,
    mut wanted: ProcessRequest,
    request: &mut Request,
) -> Result<Response, Status> {
    // A terminal has only one output.
    wanted.stderr &= !wanted.tty;
    if !(wanted.stdin || wanted.stdout || wanted.stderr) {
        return Err(Reason::BadRequest.because("you must specify at least 1 of stdin, stdout, stderr"));
    }
    if wanted.command.is_empty() != (action == "attach") {
        return Err(Reason::BadRequest.because("exec needs a command, and attach takes none"));
    }
    let Accepted { response, link, protocol } = handshake::accept(request, &OVER_WEBSOCKET, &OVER_SPDY)?;
    let ((input, inputs), is_websocket) = (super::inputs(), is_websocket(request));
    let outputs = node.process(pod, &wanted, inputs).await?;
    tokio::spawn(async move {
        let client = if is_websocket {
            Client::of_websocket(link, streams(&wanted, true), is_base64(protocol)).await?
        } else {
            let names = streams(&wanted, version(protocol) >= 3);
            timeout(SET_UP_TIMEOUT, Client::of_spdy(link, names)).await.ok()??
        };
        client.converse(input, outputs, version(protocol)).await
    });
    Ok(response)
}

fn version(protocol: &str) -> u32 {
    protocol.strip_prefix('v').and_then(|rest| rest.chars().next()?.to_digit(10)).unwrap_or(1)
}

/// The names of those that a session has.
pub fn streams(wanted: &ProcessRequest, can_resize: bool) -> Vec<&'static str> {
    let is_used = [wanted.stdin, wanted.stdout, wanted.stderr, true, wanted.tty && can_resize];
    STREAMS.into_iter().zip(is_used).filter_map(|(name, is_used)| is_used.then_some(name)).collect()
}

impl Client {
    async fn of_websocket(link: Link, names: Vec<&'static str>, is_base64: bool) -> Option<Self> {
        let Link { mut incoming, outgoing } = link;
        let outlet = |number| Outlet { outgoing: outgoing.clone(), address: Address::Channel { number, is_base64 } };
        let used = STREAMS.into_iter().zip(0..).filter(|(name, _)| names.contains(name));
        let outlets: BTreeMap<_, _> = used.map(|(name, number)| (name, outlet(number))).collect();
        // An empty message tells the client that the session is open.
        ["stdout", "stderr", "error"].iter().find_map(|name| outlets.get(name))?.send_whole(&[]).await?;
        let name = move |number| STREAMS.get(usize::from(number)).copied().filter(|name| names.contains(name));
        let received = stream::poll_fn(move |context| incoming.poll_recv(context)).filter_map(move |message| {
            ready(channels::read(&message, is_base64).and_then(|(number, bytes)| Some((name(number)?, bytes))))
        });
        Some(Self { received: received.boxed(), outlets })
    }

    /// Waits until the client has opened its streams.
    async fn of_spdy(link: Link, mut names: Vec<&'static str>) -> Option<Self> {
        let (mut spdy, mut outlets, mut by_id) = (Spdy::new(link, Side::Server), BTreeMap::new(), BTreeMap::new());
        while !names.is_empty() {
            let Frame::Open(id, headers) = spdy.next().await? else { continue };
            match names.iter().position(|name| headers.get("streamtype").is_some_and(|given| given == name)) {
                Some(index) => {
                    let name = names.swap_remove(index);
                    outlets.insert(name, spdy.accept(id).await?);
                    by_id.insert(id, name);
                }
                None => spdy.refuse(id).await?,
            }
        }
        let received = stream::unfold((spdy, by_id), |(mut spdy, by_id)| async move {
            loop {
                let (id, bytes) = match spdy.next().await? {
                    Frame::Data(id, bytes) => (id, Some(bytes)),
                    Frame::End(id) | Frame::Reset(id) => (id, None),
                    Frame::Open(..) | Frame::Accepted => continue,
                };
                if let Some(name) = by_id.get(&id).copied() {
                    return Some(((name, bytes), (spdy, by_id)));
                }
            }
        });
        Some(Self { received: received.boxed(), outlets })
    }

    async fn converse(self, input: mpsc::Sender<Input>, outputs: Outputs, version: u32) -> Option<()> {
        let Self { received, outlets } = self;
        let connection = &outlets.get("error")?.outgoing;
        tokio::select! {
            sent = send_output(outputs, &outlets, version) => sent,
            () = async {
                tokio::select! {
                    () = pass_input(received, input) => {}
                    () = connection.closed() => {}
                }
                sleep(PARTING).await;
            } => None,
        }
    }
}

async fn pass_input(mut received: BoxStream<'static, (&'static str, Option<Bytes>)>, input: mpsc::Sender<Input>) {
    let mut sizes = Vec::new();
    while let Some(message) = received.next().await {
        let next = match message {
            ("stdin", Some(bytes)) => Some(Input::Stdin(bytes)),
            ("stdin", None) => Some(Input::CloseStdin),
            ("resize", Some(bytes)) => last_size(&mut sizes, &bytes),
            _ => None,
        };
        if let Some(next) = next {
            // A process that no longer listens may still have something to say.
            drop(input.send(next).await);
        }
    }
}

/// Sizes come as JSON objects, one after another. `pending` keeps one that is not yet whole.
fn last_size(pending: &mut Vec<u8>, bytes: &[u8]) -> Option<Input> {
    pending.extend_from_slice(bytes);
    let whole = pending.iter().rposition(|byte| *byte == b'}').map_or(0, |index| index + 1);
    let size = serde_json::Deserializer::from_slice(&pending[..whole]).into_iter().map_while(Result::ok).last();
    *pending = if pending.len() - whole > MAX_SIZE_BYTES { Vec::new() } else { pending[whole..].to_vec() };
    size.map(|Size { width, height }| Input::Resize { width, height })
}

async fn send_output(mut outputs: Outputs, outlets: &BTreeMap<&'static str, Outlet>, version: u32) -> Option<()> {
    let outcome = loop {
        let (name, bytes) = match outputs.next().await {
            Some(Output::Stdout(bytes)) => ("stdout", bytes),
            Some(Output::Stderr(bytes)) => ("stderr", bytes),
            Some(Output::Exit(code)) => break Ok(code),
            Some(Output::Failed(why)) => break Err(why),
            None => break Err("the node lost track of the process".into()),
        };
        if let Some(outlet) = outlets.get(name) {
            outlet.send(&bytes).await?;
        }
    };
    outlets.get("error")?.send(verdict(outcome, version).as_bytes()).await?;
    for outlet in outlets.values() {
        outlet.end().await;
    }
    Some(())
}

/// From version 4 it is a `Status`. Before that it is plain text, and only for a failure.
fn verdict(outcome: Result<i32, String>, version: u32) -> String {
    let status = match outcome {
        Ok(0) => json!({"metadata": {}, "status": "Success"}),
        Ok(code) => json!({
            "metadata": {}, "status": "Failure", "reason": "NonZeroExitCode",
            "message": format!("command terminated with non-zero exit code: {code}"),
            "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
        }),
        Err(why) => Reason::InternalError.because(why).to_value(),
    };
    if version >= 4 { status.to_string() } else { status["message"].as_str().unwrap_or_default().into() }
}
