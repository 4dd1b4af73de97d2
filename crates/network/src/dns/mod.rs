//! The cluster's name server, over UDP and TCP. Each node has its own.

mod upstream;
mod zone;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::{Edns, Message, MessageType, Metadata, OpCode, Query, ResponseCode};
use hickory_proto::rr::{DNSClass, RData, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::facts::SharedFacts;
use upstream::{Transport, Upstream};
use zone::{Found, Zone};

pub const PORT: u16 = 53;
/// What Kubernetes calls its name server. Charts refer to it by that name.
pub const SERVICE_NAME: &str = "kube-dns";
const MAX_DATAGRAM_BYTES: u16 = 4096;
const MAX_CONNECTIONS: usize = 512;
const MAX_ALIASES: usize = 8;
const IDLE_TIME: Duration = Duration::from_secs(10);

struct Server {
    address: Ipv4Addr,
    facts: SharedFacts,
    upstream: Upstream,
}

/// Returns its port, which is another if some program has port 53 of all the machine's addresses.
pub async fn serve(address: Ipv4Addr, facts: SharedFacts) -> io::Result<u16> {
    let mut bound = bind(address, PORT).await;
    for _ in 0..5 {
        if bound.is_err() {
            bound = bind(address, 0).await;
        }
    }
    let ((socket, listener), server) = (bound?, Arc::new(Server { address, facts, upstream: Upstream::new(address) }));
    let port = socket.local_addr()?.port();
    tokio::spawn(server.clone().serve_udp(Arc::new(socket)));
    tokio::spawn(server.serve_tcp(listener));
    Ok(port)
}

async fn bind(address: Ipv4Addr, port: u16) -> io::Result<(UdpSocket, TcpListener)> {
    let listener = TcpListener::bind((address, port)).await?;
    Ok((UdpSocket::bind(listener.local_addr()?).await?, listener))
}

async fn read_framed(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await.map(|_| message)
}

async fn write_framed(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(message.len() as u16).to_be_bytes(), message].concat()).await
}

impl Server {
    async fn serve_udp(self: Arc<Self>, socket: Arc<UdpSocket>) {
        let mut buffer = vec![0; MAX_DATAGRAM_BYTES.into()];
        loop {
            let Ok((length, client)) = socket.recv_from(&mut buffer).await else { continue };
            let (server, socket, request) = (self.clone(), socket.clone(), buffer[..length].to_vec());
            tokio::spawn(
                async move { socket.send_to(&server.reply(&request, Transport::Udp).await?, client).await.ok() },
            );
        }
    }

    async fn serve_tcp(self: Arc<Self>, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let (server, mut stream) = (self.clone(), crate::api::accept(&listener).await);
            tokio::spawn(async move {
                let _place = place;
                while let Ok(Some(())) = timeout(IDLE_TIME, server.exchange(&mut stream)).await {}
            });
        }
    }

    async fn exchange(&self, stream: &mut TcpStream) -> Option<()> {
        let reply = self.reply(&read_framed(stream).await.ok()?, Transport::Tcp).await?;
        write_framed(stream, &reply).await.ok()
    }

    /// `None` for what is not a query at all.
    async fn reply(&self, bytes: &[u8], transport: Transport) -> Option<Vec<u8>> {
        let request = Message::from_vec(bytes).ok().filter(|it| it.metadata.message_type == MessageType::Query)?;
        let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
        reply.metadata = Metadata::response_from_request(&request.metadata);
        reply.metadata.recursion_available = true;
        reply.queries = request.queries.clone();
        reply.edns = request.edns.as_ref().map(|_| {
            let mut edns = Edns::new();
            edns.set_max_payload(MAX_DATAGRAM_BYTES);
            edns
        });
        reply.metadata.response_code = match &request.queries[..] {
            _ if request.metadata.op_code != OpCode::Query => ResponseCode::NotImp,
            [query] if query.query_class != DNSClass::IN => ResponseCode::Refused,
            [query] => match self.answer(query.clone(), &mut reply, transport).await {
                Some(code) => code,
                None => match self.upstream.ask(bytes, transport).await {
                    Some(theirs) => return Some(theirs),
                    None => ResponseCode::ServFail,
                },
            },
            _ => ResponseCode::FormErr,
        };
        let limit = if transport == Transport::Udp { request.max_payload().min(MAX_DATAGRAM_BYTES) } else { u16::MAX };
        encode(reply, limit.into())
    }

    /// `None` if the name is not the cluster's.
    async fn answer(&self, mut query: Query, reply: &mut Message, transport: Transport) -> Option<ResponseCode> {
        for _ in 0..MAX_ALIASES {
            let found = Zone { facts: &self.facts.read(), own_address: self.address }.find(&query);
            let (records, code) = match found {
                Found::Foreign if reply.answers.is_empty() => return None,
                Found::Foreign => return Some(self.follow_alias(query, reply, transport).await),
                Found::NotYetKnown => break,
                Found::Nothing => (Vec::new(), ResponseCode::NXDomain),
                Found::Records { answers, additionals } => {
                    reply.additionals = additionals;
                    (answers, ResponseCode::NoError)
                }
            };
            reply.metadata.authoritative = true;
            reply.authorities.extend(records.is_empty().then(zone::authority));
            let alias = records.first().map(|record| record.data.clone());
            reply.answers.extend(records);
            match alias {
                Some(RData::CNAME(alias)) if query.query_type != RecordType::CNAME => query.name = alias.0,
                _ => return Some(code),
            }
        }
        Some(ResponseCode::ServFail)
    }

    /// If nobody knows the alias's target, the alias alone is still an answer.
    async fn follow_alias(&self, query: Query, reply: &mut Message, transport: Transport) -> ResponseCode {
        let mut request = Message::new(reply.metadata.id, MessageType::Query, OpCode::Query);
        request.metadata.recursion_desired = true;
        request.add_query(query);
        let Ok(request) = request.to_vec() else { return ResponseCode::ServFail };
        if let Some(theirs) = self.upstream.ask(&request, transport).await.and_then(|it| Message::from_vec(&it).ok()) {
            reply.metadata.truncation = theirs.metadata.truncation;
            reply.answers.extend(theirs.answers);
        }
        ResponseCode::NoError
    }
}

/// Keeps as many answers as it easily can, since some clients never ask again over TCP.
fn encode(mut reply: Message, limit: usize) -> Option<Vec<u8>> {
    loop {
        let bytes = reply.to_vec().ok()?;
        if bytes.len() <= limit {
            return Some(bytes);
        }
        if std::mem::take(&mut reply.additionals).is_empty() {
            let fewer = (reply.answers.len() * limit / bytes.len()).min(reply.answers.len().checked_sub(1)?);
            reply.answers.truncate(fewer);
            reply.metadata.truncation = true;
        }
    }
}
