//! Cutting off a client that has stopped reading.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use hyper::Version;
use tokio::sync::{Notify, mpsc};

use crate::request::Request;

const PATIENCE: Duration = Duration::from_secs(30);

/// Closes the connection that a request came on.
#[derive(Clone, Default)]
pub struct HangUp(Arc<Notify>);

impl HangUp {
    pub async fn asked(&self) {
        self.0.notified().await;
    }
}

/// Drops `chunks`, and all that it holds, once the client has taken nothing for a while.
pub fn unless_stalled<S>(request: &Request, chunks: S) -> impl Stream<Item = Bytes> + use<S>
where
    S: Stream<Item = Bytes> + Send + 'static,
{
    // An HTTP/2 connection carries other requests too, so there only the stream ends.
    let hang_up = request.head.extensions.get::<HangUp>().filter(|_| request.head.version < Version::HTTP_2);
    relay(chunks, hang_up.cloned().unwrap_or_default())
}

/// A body is not polled while its client is stalled, so only a task of its own can notice.
fn relay(chunks: impl Stream<Item = Bytes> + Send + 'static, hang_up: HangUp) -> impl Stream<Item = Bytes> {
    let (sender, mut receiver) = mpsc::channel(1);
    let mut chunks = Box::pin(chunks);
    tokio::spawn(async move {
        while let Ok(slot) = tokio::time::timeout(PATIENCE, sender.reserve()).await {
            let chunk = tokio::select! {
                biased;
                () = sender.closed() => None,
                chunk = chunks.next() => chunk,
            };
            let (Ok(slot), Some(chunk)) = (slot, chunk) else { return };
            slot.send(chunk);
        }
        hang_up.0.notify_one();
    });
    stream::poll_fn(move |context| receiver.poll_recv(context))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_is_served_and_a_stopped_one_is_let_go() {
        let (held, hang_up) = (Arc::new(Bytes::from("chunk")), HangUp::default());
        let source = stream::repeat(held.clone()).map(|chunk| Bytes::clone(&chunk));
        let mut chunks = Box::pin(relay(source, hang_up.clone()));
        for _ in 0..5 {
            tokio::time::sleep(PATIENCE / 2).await;
            assert!(chunks.next().await.is_some());
        }
        assert_eq!(Arc::strong_count(&held), 2);
        hang_up.asked().await;
        assert_eq!(chunks.count().await, 1);
        assert_eq!(Arc::strong_count(&held), 1);
    }
}
