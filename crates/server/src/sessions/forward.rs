//! Port forwarding. SPDY has a pair of streams for each TCP connection; a plain WebSocket has one pair for each port.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::session::{Input, Inputs, Output};
use berth_api::{NodeStreams, Object, Reason, Status};
use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::channels::{self, Address, Outlet};
use super::spdy::{Frame, Headers, Side, Spdy};
use super::{Accepted, Link, handshake, is_base64};
use crate::request::Request;
use crate::response::Response;

pub const PROTOCOL: &str = "portforward.k8s.io";
/// SPDY inside a WebSocket.
const TUNNEL: &str = "SPDY/3.1+portforward.k8s.io";
const OVER_WEBSOCKET: [&str; 4] = [TUNNEL, "v4.channel.k8s.io", "v4.base64.channel.k8s.io", ""];
const MAX_CONNECTIONS: usize = 1024;
/// Their channels must have numbers that are one ASCII character.
const MAX_PORTS: usize = 40;

#[derive(Clone)]
struct Pod {
    node: Arc<dyn NodeStreams>,
    object: Arc<Object>,
}

struct Pair {
    data: Outlet,
    error: Outlet,
}

pub fn ports(request: &Request, parameter: &str) -> Result<Vec<u16>, Status> {
    let invalid = |text| Reason::BadRequest.because(format!("{parameter} has {text:?}, which is not from 1 to 65535"));
    let texts = request.all(parameter).flat_map(|list| list.split(','));
    texts.map(|text| port(text).ok_or_else(|| invalid(text))).collect()
}

fn port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|port| *port > 0)
}

pub fn serve(
    node: Arc<dyn NodeStreams>,
    object: Arc<Object>,
    ports: Vec<u16>,
    request: &mut Request,
) -> Result<Response, Status> {
    let Accepted { response, link, protocol } = handshake::accept(request, &OVER_WEBSOCKET, &[PROTOCOL])?;
    let pod = Pod { node, object };
    if [PROTOCOL, TUNNEL].contains(&protocol) {
        tokio::spawn(Session::new(pod, link).run());
    } else if (1..=MAX_PORTS).contains(&ports.len()) {
        tokio::spawn(over_channels(pod, link, ports, is_base64(protocol)));
    } else {
        return Err(Reason::BadRequest.because(format!("ports must name from 1 to {MAX_PORTS} ports")));
    }
    Ok(response)
}

impl Pod {
    /// Carries one TCP connection, until the pod closes it or the client abandons it.
    async fn connect(self, port: u16, inputs: Inputs, pair: Pair, abandoned: impl Future) {
        let copying = async {
            let mut outputs = self.node.forward(&self.object, port, inputs).await.map_err(|status| status.message)?;
            loop {
                match outputs.next().await {
                    Some(Output::Stdout(bytes)) if pair.data.send(&bytes).await.is_some() => {}
                    Some(Output::Failed(why)) => return Err(why),
                    _ => return Ok(()),
                }
            }
        };
        let outcome = tokio::select! {
            outcome = copying => outcome,
            _ = abandoned => Ok(()),
        };
        if let Err(why) = outcome {
            pair.error
                .send(format!("error forwarding port {port} to pod {}: {why}", self.object.key.name).as_bytes())
                .await;
        }
        pair.data.end().await;
        pair.error.end().await;
    }
}

async fn over_channels(pod: Pod, link: Link, ports: Vec<u16>, is_base64: bool) -> Option<()> {
    let Link { mut incoming, outgoing } = link;
    let (mut connections, mut senders) = (JoinSet::new(), BTreeMap::new());
    for (port, number) in ports.into_iter().zip((0..u8::MAX).step_by(2)) {
        let [data, error] = [number, number + 1]
            .map(|number| Outlet { outgoing: outgoing.clone(), address: Address::Channel { number, is_base64 } });
        // Each channel starts by naming its port.
        data.send(&port.to_le_bytes()).await?;
        error.send(&port.to_le_bytes()).await?;
        let (input, inputs) = super::inputs();
        senders.insert(number, input);
        connections.spawn(pod.clone().connect(port, inputs, Pair { data, error }, std::future::pending::<()>()));
    }
    // The WebSocket then closes with the last connection.
    drop(outgoing);
    while let Some(message) = incoming.recv().await {
        if let Some((number, bytes)) = channels::read(&message, is_base64)
            && let Some(input) = senders.get(&number)
        {
            drop(input.send(bytes.map_or(Input::CloseStdin, Input::Stdin)).await);
        }
    }
    Some(())
}

struct Session {
    pod: Pod,
    spdy: Spdy,
    /// The streams that wait for their partners, by request ID.
    single: BTreeMap<String, Single>,
    /// By the ID of the data stream.
    open: BTreeMap<u32, Connection>,
    /// Each gives back the ID of its data stream.
    tasks: JoinSet<u32>,
}

struct Single {
    id: u32,
    is_data: bool,
    outlet: Outlet,
}

/// Dropping it abandons the connection.
struct Connection {
    input: mpsc::Sender<Input>,
    _wanted: oneshot::Sender<()>,
}

impl Session {
    fn new(pod: Pod, link: Link) -> Self {
        let spdy = Spdy::new(link, Side::Server);
        Self { pod, spdy, single: BTreeMap::new(), open: BTreeMap::new(), tasks: JoinSet::new() }
    }

    async fn run(mut self) -> Option<()> {
        loop {
            tokio::select! {
                frame = self.spdy.next() => self.receive(frame?).await?,
                Some(Ok(id)) = self.tasks.join_next() => drop(self.open.remove(&id)),
            }
        }
    }

    async fn receive(&mut self, frame: Frame) -> Option<()> {
        let (id, next) = match frame {
            Frame::Open(id, headers) => return self.add(id, &headers).await,
            Frame::Data(id, bytes) => (id, Input::Stdin(bytes)),
            Frame::End(id) => (id, Input::CloseStdin),
            Frame::Reset(id) => {
                self.open.remove(&id);
                self.single.retain(|_, single| single.id != id);
                return Some(());
            }
            Frame::Accepted => return Some(()),
        };
        if let Some(connection) = self.open.get(&id) {
            drop(connection.input.send(next).await);
        }
        Some(())
    }

    async fn add(&mut self, id: u32, headers: &Headers) -> Option<()> {
        let header = |name: &str| headers.get(name).map_or("", String::as_str);
        let (request, is_data) = (header("requestid"), header("streamtype") == "data");
        let fits = match self.single.get(request) {
            Some(partner) => partner.is_data != is_data,
            None => self.single.len() + self.tasks.len() < MAX_CONNECTIONS,
        };
        let Some(port) = port(header("port")).filter(|_| fits) else { return self.spdy.refuse(id).await };
        let stream = Single { id, is_data, outlet: self.spdy.accept(id).await? };
        match self.single.remove(request) {
            Some(partner) if is_data => self.connect(port, stream, partner),
            Some(partner) => self.connect(port, partner, stream),
            None => drop(self.single.insert(request.into(), stream)),
        }
        Some(())
    }

    fn connect(&mut self, port: u16, data: Single, error: Single) {
        let ((input, inputs), (wanted, abandoned), id) = (super::inputs(), oneshot::channel(), data.id);
        self.open.insert(id, Connection { input, _wanted: wanted });
        let pair = Pair { data: data.outlet, error: error.outlet };
        let connection = self.pod.clone().connect(port, inputs, pair, abandoned);
        self.tasks.spawn(async move {
            connection.await;
            id
        });
    }
}
