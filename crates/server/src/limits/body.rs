//! Reading a request's body within bounds.

use std::time::Duration;

use berth_api::codec::MAX_BYTES;
use berth_api::{Reason, Status};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::EXPECT;
use hyper::http::request::Parts;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

const READ_TIMEOUT: Duration = Duration::from_secs(60);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(30);
/// A body up to this size never waits on what others send.
const SMALL_BYTES: usize = 64 << 10;

/// Bytes, shared by all larger bodies.
static ROOM: Semaphore = Semaphore::const_new(128 << 20);

pub struct Body {
    unread: Option<Incoming>,
    /// False while the client waits for leave to send.
    is_coming: bool,
    room: Vec<SemaphorePermit<'static>>,
}

impl Body {
    pub fn new(body: Incoming, head: &Parts) -> Self {
        let unread = Some(body).filter(|body| !body.is_end_stream());
        Self { unread, is_coming: !head.headers.contains_key(EXPECT), room: Vec::new() }
    }

    /// Empty the second time.
    pub async fn read(&mut self) -> Result<Bytes, Status> {
        let outcome = timeout(READ_TIMEOUT, self.collect()).await;
        outcome.unwrap_or_else(|_| Err(Reason::Timeout.because("the body took too long to arrive")))
    }

    /// For passing on as it arrives, which needs no bounds.
    pub fn take(&mut self) -> Option<Incoming> {
        self.unread.take()
    }

    async fn collect(&mut self) -> Result<Bytes, Status> {
        let too_large =
            || Reason::RequestEntityTooLarge.because(format!("the body is larger than the limit of {MAX_BYTES} bytes"));
        let Some(body) = &mut self.unread else { return Ok(Bytes::new()) };
        if body.size_hint().lower() > MAX_BYTES as u64 {
            return Err(too_large());
        }
        self.is_coming = true;
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Reason::BadRequest.because(format!("cannot read the body: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            if bytes.len() + data.len() > MAX_BYTES {
                return Err(too_large());
            }
            bytes.extend_from_slice(&data);
            while bytes.len() > (self.room.len() + 1) * SMALL_BYTES {
                let room = ROOM.try_acquire_many(SMALL_BYTES as u32);
                self.room.push(room.map_err(|_| super::busy("too many large bodies are in flight"))?);
            }
        }
        self.unread = None;
        Ok(bytes.into())
    }
}

/// Closing a connection with unread bytes resets it, and a client that is still sending would never see its answer.
impl Drop for Body {
    fn drop(&mut self) {
        if let Some(mut body) = self.unread.take().filter(|_| self.is_coming) {
            tokio::spawn(async move {
                timeout(DISCARD_TIMEOUT, async { while let Some(Ok(_)) = body.frame().await {} }).await
            });
        }
    }
}
