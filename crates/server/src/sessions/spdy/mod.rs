//! The part of SPDY/3.1 that Kubernetes uses. Its clients ignore flow control, so TCP's is all there is.

mod headers;

use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::Link;
use super::channels::{Address, Outlet};
pub use headers::Headers;

const HEAD_BYTES: usize = 8;
const MAX_CONTROL_BYTES: usize = 16 << 10;
/// The control bit, and version 3.
const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const RST_STREAM: u32 = CONTROL | 3;
const PING: u32 = CONTROL | 6;
const HEADERS: u32 = CONTROL | 8;
const FIN: u8 = 1;
const REFUSED_STREAM: u32 = 3;
const ID_MASK: u32 = u32::MAX >> 1;

/// Its value is the first ID that this side gives to a stream or a ping.
#[derive(Clone, Copy)]
pub enum Side {
    Client = 1,
    Server = 2,
}

pub enum Frame {
    Open(u32, Headers),
    Accepted,
    Data(u32, Bytes),
    /// The other side will send no more on that stream.
    End(u32),
    Reset(u32),
}

pub struct Spdy {
    link: Link,
    side: Side,
    unread: BytesMut,
    /// The frame whose data is being passed on as it arrives, with the length that is left.
    passing: Option<Head>,
    headers: headers::Codec,
}

#[derive(Clone, Copy)]
struct Head {
    /// The type of a control frame, or the stream of a data frame.
    word: u32,
    is_last: bool,
    length: usize,
}

enum Parsed {
    Frame(Frame),
    Nothing,
    NeedsMore,
}

fn frame(word: u32, flags: u8, parts: &[&[u8]]) -> Bytes {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let mut frame = BytesMut::with_capacity(HEAD_BYTES + length);
    frame.put_u32(word);
    frame.put_u8(flags);
    frame.put_uint(length as u64, 3);
    parts.iter().for_each(|part| frame.put_slice(part));
    frame.freeze()
}

/// `bytes` must be less than 16 MiB.
pub fn data(id: u32, bytes: &[u8]) -> Bytes {
    frame(id, 0, &[bytes])
}

pub fn end(id: u32) -> Bytes {
    frame(id, FIN, &[])
}

pub fn heartbeat(side: Side) -> Bytes {
    frame(PING, 0, &[&(side as u32).to_be_bytes()])
}

impl Spdy {
    pub fn new(link: Link, side: Side) -> Self {
        Self { link, side, unread: BytesMut::new(), passing: None, headers: headers::Codec::new() }
    }

    pub async fn open(&mut self, id: u32, headers: &[(&str, &str)]) -> Option<Outlet> {
        // The zeros are for the associated stream, the priority and the slot.
        let frame = frame(SYN_STREAM, 0, &[&id.to_be_bytes(), &[0; 6], &self.headers.encode(headers)?]);
        self.start(id, frame).await
    }

    pub async fn accept(&mut self, id: u32) -> Option<Outlet> {
        let frame = frame(SYN_REPLY, 0, &[&id.to_be_bytes(), &self.headers.encode(&[])?]);
        self.start(id, frame).await
    }

    pub async fn refuse(&self, id: u32) -> Option<()> {
        self.link.outgoing.send(frame(RST_STREAM, 0, &[&id.to_be_bytes(), &REFUSED_STREAM.to_be_bytes()])).await.ok()
    }

    async fn start(&self, id: u32, frame: Bytes) -> Option<Outlet> {
        self.link.outgoing.send(frame).await.ok()?;
        Some(Outlet { outgoing: self.link.outgoing.clone(), address: Address::Stream(id) })
    }

    /// `None` once the connection has ended, or has broken the protocol. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<Frame> {
        loop {
            match self.parse()? {
                Parsed::Frame(frame) => return Some(frame),
                Parsed::Nothing => {}
                Parsed::NeedsMore => self.unread.extend_from_slice(&self.link.incoming.recv().await?),
            }
        }
    }

    fn parse(&mut self) -> Option<Parsed> {
        if let Some(head) = self.passing {
            return Some(self.pass_on(head));
        }
        let Some(mut bytes) = self.unread.get(..HEAD_BYTES) else { return Some(Parsed::NeedsMore) };
        let head =
            Head { word: bytes.get_u32(), is_last: bytes.get_u8() & FIN != 0, length: bytes.get_uint(3) as usize };
        if head.word <= ID_MASK {
            self.unread.advance(HEAD_BYTES);
            self.passing = Some(head);
            return Some(Parsed::Nothing);
        }
        if head.word >> 16 != CONTROL >> 16 || head.length > MAX_CONTROL_BYTES {
            return None;
        }
        if self.unread.len() < HEAD_BYTES + head.length {
            return Some(Parsed::NeedsMore);
        }
        let frame = self.unread.split_to(HEAD_BYTES + head.length).freeze();
        self.control(head, frame)
    }

    fn pass_on(&mut self, head: Head) -> Parsed {
        if head.length == 0 {
            self.passing = None;
            return if head.is_last { Parsed::Frame(Frame::End(head.word)) } else { Parsed::Nothing };
        }
        let bytes = self.unread.split_to(head.length.min(self.unread.len())).freeze();
        self.passing = Some(Head { length: head.length - bytes.len(), ..head });
        if bytes.is_empty() { Parsed::NeedsMore } else { Parsed::Frame(Frame::Data(head.word, bytes)) }
    }

    fn control(&mut self, head: Head, frame: Bytes) -> Option<Parsed> {
        let mut body = frame.get(HEAD_BYTES..)?;
        let id = body.try_get_u32().ok()? & ID_MASK;
        if matches!(head.word, SYN_STREAM | SYN_REPLY | HEADERS) {
            // These can end their stream too.
            self.passing = Some(Head { word: id, length: 0, ..head });
        }
        Some(match head.word {
            SYN_STREAM => Parsed::Frame(Frame::Open(id, self.headers.decode(body.get(6..)?)?)),
            SYN_REPLY => self.headers.decode(body).map(|_| Parsed::Frame(Frame::Accepted))?,
            HEADERS => self.headers.decode(body).map(|_| Parsed::Nothing)?,
            RST_STREAM => Parsed::Frame(Frame::Reset(id)),
            PING if id % 2 != self.side as u32 % 2 => {
                // Reading must not wait for writing. A full queue shows well enough that this side is alive.
                drop(self.link.outgoing.try_send(frame));
                Parsed::Nothing
            }
            _ => Parsed::Nothing,
        })
    }
}
