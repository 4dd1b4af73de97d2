//! Passes queries for other names on to the machine's resolvers.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hickory_proto::op::ResponseCode;
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{MAX_DATAGRAM_BYTES, PORT, read_framed, write_framed};

const PATIENCE: Duration = Duration::from_secs(2);
const MAX_IN_FLIGHT: usize = 512;
const MAX_RESOLVERS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Udp,
    Tcp,
}

pub struct Upstream {
    own_address: Ipv4Addr,
    places: Semaphore,
}

impl Upstream {
    pub fn new(own_address: Ipv4Addr) -> Self {
        Self { own_address, places: Semaphore::new(MAX_IN_FLIGHT) }
    }

    /// The first real answer, or else the last refusal.
    pub async fn ask(&self, request: &[u8], transport: Transport) -> Option<Vec<u8>> {
        let (_place, mut last) = (self.places.try_acquire().ok()?, None);
        // Read each time, since it changes when a laptop moves.
        let settings = tokio::fs::read_to_string("/etc/resolv.conf").await.ok()?;
        let resolvers: Vec<_> = resolvers(&settings).filter(|it| *it != self.own_address).take(MAX_RESOLVERS).collect();
        for resolver in resolvers {
            let Ok(Ok(reply)) = timeout(PATIENCE, exchange((resolver, PORT).into(), request, transport)).await else {
                continue;
            };
            let code = reply.get(3).map(|flags| ResponseCode::from_low(flags & 0xf));
            last = Some(reply);
            if !matches!(code, None | Some(ResponseCode::ServFail | ResponseCode::Refused)) {
                break;
            }
        }
        last
    }
}

fn resolvers(settings: &str) -> impl Iterator<Item = IpAddr> {
    let lines = settings.lines().filter_map(|line| line.trim().strip_prefix("nameserver"));
    lines.filter_map(|rest| rest.split_whitespace().next()?.parse().ok())
}

async fn exchange(resolver: SocketAddr, request: &[u8], transport: Transport) -> io::Result<Vec<u8>> {
    if transport == Transport::Tcp {
        let mut stream = TcpStream::connect(resolver).await?;
        write_framed(&mut stream, request).await?;
        return read_framed(&mut stream).await;
    }
    let any: IpAddr = if resolver.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(resolver).await?;
    socket.send(request).await?;
    let mut buffer = vec![0; MAX_DATAGRAM_BYTES.into()];
    loop {
        let length = socket.recv(&mut buffer).await?;
        if buffer[..length].get(..2) == request.get(..2) {
            buffer.truncate(length);
            return Ok(buffer);
        }
    }
}
