//! Talks to netfilter over netlink, for what is too frequent to start a program for, and listens for changes.

use std::io;
use std::net::SocketAddrV4;

use rtnetlink::packet_core::{NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST};
use rtnetlink::sys::protocols::{NETLINK_NETFILTER, NETLINK_ROUTE};
use rtnetlink::sys::{AsyncSocket, AsyncSocketExt, Socket, TokioSocket};

// From the kernel's netlink.h, nfnetlink_conntrack.h and nf_tables.h.
const ERROR: u16 = 2;
const DONE: u16 = 3;
const GET_FLOWS: u16 = 0x101;
const DELETE_FLOW: u16 = 0x102;
const GET_TABLE: u16 = 0xa01;
const GET_CHAIN: u16 = 0xa04;
const FAMILY_INET: u8 = 1;
const FAMILY_IPV4: u8 = 2;
const NESTED: u16 = 0x8000;
const ORIGINAL: u16 = 1;
const REPLY: u16 = 2;
const ZONE: u16 = 18;
const ADDRESSES: u16 = 1;
const PROTOCOL: u16 = 2;
const PROTOCOL_NUMBER: u16 = 1;
/// The attributes of an address and of its port.
const SOURCE: (u16, u16) = (1, 2);
const DESTINATION: (u16, u16) = (2, 3);
const UDP: u8 = 17;
const TABLE_NAME: u16 = 1;
const CHAIN_NAME: u16 = 3;
const CHAIN_POLICY: u16 = 5;
const ADDRESS_GROUP: u32 = 5;
const RULE_GROUP: u32 = 7;
const HEADER_BYTES: usize = 16;
const FAMILY_BYTES: usize = 4;

fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..offset + N)?.try_into().ok()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn find(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_ne_bytes(bytes_at(attributes, 0)?));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes(bytes_at(attributes, 2)?) & !NESTED == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

/// Gives `each` the attributes of each message of the answer.
fn request(kind: u16, flags: u16, family: u8, attributes: &[u8], mut each: impl FnMut(&[u8])) -> io::Result<()> {
    let socket = Socket::new(NETLINK_NETFILTER)?;
    let (length, flags) = ((HEADER_BYTES + FAMILY_BYTES + attributes.len()) as u32, flags | NLM_F_REQUEST);
    let header = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &[family, 0, 0, 0]];
    socket.send(&[&header.concat(), attributes].concat(), 0)?;
    loop {
        let (datagram, _) = socket.recv_from_full()?;
        let mut rest = &datagram[..];
        while let (Some(length), Some(kind)) = (bytes_at(rest, 0), bytes_at(rest, 4)) {
            let length = u32::from_ne_bytes(length) as usize;
            let body = rest.get(HEADER_BYTES..length).ok_or(io::ErrorKind::InvalidData)?;
            if [ERROR, DONE].contains(&u16::from_ne_bytes(kind)) {
                let code = bytes_at(body, 0).map_or(0, i32::from_ne_bytes);
                return if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(-code)) };
            }
            each(body.get(FAMILY_BYTES..).unwrap_or_default());
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

pub fn has_table(name: &str) -> bool {
    request(GET_TABLE, NLM_F_ACK, FAMILY_INET, &attribute(TABLE_NAME, format!("{name}\0").as_bytes()), |_| {}).is_ok()
}

/// As Docker and some firewalls arrange. No rule of another table can overrule that.
pub fn iptables_drops_forwarded() -> bool {
    let chain = [attribute(TABLE_NAME, b"filter\0"), attribute(CHAIN_NAME, b"FORWARD\0")].concat();
    let mut drops = false;
    let read = |chain: &[u8]| drops = find(chain, CHAIN_POLICY) == Some(&[0; 4]);
    request(GET_CHAIN, NLM_F_ACK, FAMILY_IPV4, &chain, read).is_ok() && drops
}

fn udp_end(tuple: &[u8], (address, port): (u16, u16)) -> Option<SocketAddrV4> {
    let protocol = find(tuple, PROTOCOL).filter(|protocol| find(protocol, PROTOCOL_NUMBER) == Some(&[UDP]))?;
    let address = bytes_at::<4>(find(find(tuple, ADDRESSES)?, address)?, 0)?;
    Some(SocketAddrV4::new(address.into(), u16::from_be_bytes(bytes_at(find(protocol, port)?, 0)?)))
}

/// `is_stale` is told where a flow's client sends to, and who answers.
pub fn end_udp_flows(is_stale: impl Fn(SocketAddrV4, SocketAddrV4) -> bool) -> io::Result<()> {
    let name_if_stale = |flow: &[u8]| {
        let original = find(flow, ORIGINAL)?;
        let zone = find(flow, ZONE).map_or_else(Vec::new, |zone| attribute(ZONE, zone));
        is_stale(udp_end(original, DESTINATION)?, udp_end(find(flow, REPLY)?, SOURCE)?)
            .then(|| [attribute(ORIGINAL | NESTED, original), zone].concat())
    };
    let mut stale = Vec::new();
    request(GET_FLOWS, NLM_F_DUMP, FAMILY_IPV4, &[], |flow| stale.extend(name_if_stale(flow)))?;
    stale.iter().try_for_each(|flow| match request(DELETE_FLOW, NLM_F_ACK, FAMILY_IPV4, flow, |_| {}) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    })
}

pub fn on_rule_change(react: impl Fn() + Send + 'static) {
    listen(NETLINK_NETFILTER, RULE_GROUP, react);
}

pub fn on_address_change(react: impl Fn() + Send + 'static) {
    listen(NETLINK_ROUTE, ADDRESS_GROUP, react);
}

fn listen(protocol: isize, group: u32, react: impl Fn() + Send + 'static) {
    let subscribed = TokioSocket::new(protocol).and_then(|mut socket| {
        socket.socket_mut().bind_auto()?;
        socket.socket_mut().add_membership(group).map(|()| socket)
    });
    match subscribed {
        Err(error) => tracing::warn!("cannot follow changes to the machine's network: {error}"),
        Ok(socket) => drop(tokio::spawn(async move {
            loop {
                // An error means that messages were lost, which is news too.
                socket.recv_from_full().await.ok();
                react();
            }
        })),
    }
}
