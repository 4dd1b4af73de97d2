//! An upgraded connection, as two short queues.

use std::future::ready;
use std::pin::pin;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{Sink, SinkExt, Stream, StreamExt, sink, stream};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};

use super::QUEUE;

const READ_BYTES: usize = 32 << 10;
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Finds a peer that has gone, and keeps kubectl from giving up while its own pings wait behind unread input.
const HEARTBEAT: Duration = Duration::from_secs(20);
/// How long the other side may take to read the last bytes. Closing before then could reset the connection and lose them.
const LINGER: Duration = Duration::from_secs(600);

/// Dropping every sender of `outgoing` closes the connection, once all has been written.
pub struct Link {
    /// WebSocket messages, or else arbitrary pieces.
    pub incoming: mpsc::Receiver<Bytes>,
    pub outgoing: mpsc::Sender<Bytes>,
}

enum Step {
    Send(Bytes),
    Heartbeat,
    End,
}

impl Link {
    pub fn bare(upgrade: OnUpgrade, heartbeat: Bytes) -> Self {
        Self::over(async move {
            let (reader, writer) = tokio::io::split(TokioIo::new(upgrade.await.ok()?));
            let pieces = stream::unfold(reader, |mut reader| async {
                let mut piece = BytesMut::with_capacity(READ_BYTES);
                (reader.read_buf(&mut piece).await.ok()? > 0).then(|| (piece.freeze(), reader))
            });
            let steps = sink::unfold((writer, heartbeat), |(mut writer, heartbeat), step: Step| async move {
                match step {
                    Step::Send(bytes) => writer.write_all(&bytes).await?,
                    Step::Heartbeat => writer.write_all(&heartbeat).await?,
                    Step::End => writer.shutdown().await?,
                }
                writer.flush().await.map(|()| (writer, heartbeat))
            });
            Some((pieces, steps))
        })
    }

    pub fn websocket(upgrade: OnUpgrade, is_text: bool) -> Self {
        let config = WebSocketConfig::default().read_buffer_size(READ_BYTES).write_buffer_size(0);
        let config = config.max_message_size(Some(MAX_MESSAGE_BYTES)).max_frame_size(Some(MAX_MESSAGE_BYTES));
        let message = move |step: Step| match step {
            Step::Send(bytes) if is_text => Message::text(String::from_utf8_lossy(&bytes).into_owned()),
            Step::Send(bytes) => Message::Binary(bytes),
            Step::Heartbeat => Message::Pong(Bytes::new()),
            Step::End => Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() })),
        };
        Self::over(async move {
            let connection = TokioIo::new(upgrade.await.ok()?);
            let (writer, reader) =
                WebSocketStream::from_raw_socket(connection, Role::Server, Some(config)).await.split();
            let messages = stream::unfold(reader, |mut reader| async {
                loop {
                    let message = reader.next().await?.ok()?;
                    if message.is_binary() || message.is_text() {
                        return Some((message.into_data(), reader));
                    }
                }
            });
            Some((messages, writer.with(move |step| ready(Ok::<_, tungstenite::Error>(message(step))))))
        })
    }

    fn over<R, W>(connection: impl Future<Output = Option<(R, W)>> + Send + 'static) -> Self
    where
        R: Stream<Item = Bytes> + Send + 'static,
        W: Sink<Step, Error: Send> + Send + 'static,
    {
        let ((received, incoming), (outgoing, queued)) = (mpsc::channel(1), mpsc::channel(QUEUE));
        tokio::spawn(async move {
            let Some((reader, writer)) = connection.await else { return };
            let mut reading = JoinSet::new();
            reading.spawn(read(reader, received));
            drop(write(queued, writer).await);
            drop(timeout(LINGER, reading.join_next()).await);
        });
        Self { incoming, outgoing }
    }
}

/// It reads to the end, even when nobody listens any more.
async fn read(reader: impl Stream<Item = Bytes>, received: mpsc::Sender<Bytes>) {
    let mut reader = pin!(reader);
    while let Some(bytes) = reader.next().await {
        drop(received.send(bytes).await);
    }
}

async fn write<W: Sink<Step>>(mut queued: mpsc::Receiver<Bytes>, writer: W) -> Result<(), W::Error> {
    let mut writer = pin!(writer);
    loop {
        match timeout(HEARTBEAT, queued.recv()).await {
            Ok(Some(bytes)) => writer.send(Step::Send(bytes)).await?,
            Ok(None) => return writer.send(Step::End).await,
            Err(_) => writer.send(Step::Heartbeat).await?,
        }
    }
}
