//! A TCP connection in the guise of a process.

use std::io;

use berth_api::session::{Input, Inputs, Output, Outputs};
use bytes::BytesMut;
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::task::JoinSet;

const READ_BYTES: usize = 32 << 10;

pub fn join(connection: TcpStream, input: Inputs) -> Outputs {
    drop(connection.set_nodelay(true));
    let ((reader, writer), mut writing) = (connection.into_split(), JoinSet::new());
    writing.spawn(write(input, writer));
    let read = stream::unfold((reader, writing), |(mut reader, writing)| async {
        let mut bytes = BytesMut::with_capacity(READ_BYTES);
        // A reset is no failure: kubectl would answer one by ending all its other connections.
        (reader.read_buf(&mut bytes).await.ok()? > 0).then(|| (Output::Stdout(bytes.freeze()), (reader, writing)))
    });
    read.chain(stream::iter([Output::Exit(0)])).boxed()
}

/// Dropping the writer tells the pod that nothing more will come.
async fn write(mut input: Inputs, mut writer: OwnedWriteHalf) -> io::Result<()> {
    while let Some(Input::Stdin(bytes)) = input.next().await {
        writer.write_all(&bytes).await?;
    }
    Ok(())
}
