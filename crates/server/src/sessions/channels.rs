//! Several streams on one connection: SPDY's own, or the numbered channels that Kubernetes puts in WebSocket messages.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use tokio::sync::mpsc;

use super::spdy;

const PIECE_BYTES: usize = 32 << 10;
/// A message on this channel names another, which the client has closed.
const CLOSE: u8 = 255;

/// The sending side of one stream.
pub struct Outlet {
    pub outgoing: mpsc::Sender<Bytes>,
    pub address: Address,
}

#[derive(Clone, Copy)]
pub enum Address {
    Stream(u32),
    Channel { number: u8, is_base64: bool },
}

impl Outlet {
    /// `None` if the connection has ended.
    pub async fn send(&self, bytes: &[u8]) -> Option<()> {
        for piece in bytes.chunks(PIECE_BYTES) {
            self.send_whole(piece).await?;
        }
        Some(())
    }

    pub async fn send_whole(&self, bytes: &[u8]) -> Option<()> {
        let message = match self.address {
            Address::Stream(id) => spdy::data(id, bytes),
            Address::Channel { number, is_base64: false } => [&[number], bytes].concat().into(),
            Address::Channel { number, is_base64: true } => {
                format!("{}{}", char::from(b'0'.saturating_add(number)), BASE64_STANDARD.encode(bytes)).into()
            }
        };
        self.outgoing.send(message).await.ok()
    }

    /// A channel ends only with its connection.
    pub async fn end(&self) {
        if let Address::Stream(id) = self.address {
            drop(self.outgoing.send(spdy::end(id)).await);
        }
    }
}

/// The channel of a WebSocket message, and its bytes unless it closes that channel. `None` if it says nothing.
pub fn read(message: &Bytes, is_base64: bool) -> Option<(u8, Option<Bytes>)> {
    match message[..] {
        [] => None,
        [digit, ref rest @ ..] if is_base64 => {
            Some((digit.checked_sub(b'0')?, Some(BASE64_STANDARD.decode(rest).ok()?.into())))
        }
        [CLOSE, number] => Some((number, None)),
        [number, ..] => Some((number, Some(message.slice(1..)))),
    }
}
