//! Exec and attach through the runtime's streaming server.
//!
//! It speaks SPDY, because the WebSocket protocol of older runtimes cannot close standard input. A client needs little
//! of it: the headers that it sends need not be compressed, and those that it gets need not be read.

use std::io;

use berth_api::JsonExt;
use berth_api::session::{Input, Inputs, Output, Outputs};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;

use crate::builtin::session::spawn;

/// The first word of a control frame. That of a data frame is its stream.
const SYN_STREAM: u32 = 0x8003_0001;
const SYN_REPLY: u32 = 0x8003_0002;
const FIN: u32 = 1 << 24;
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
const MAX_DATA_BYTES: usize = 32 << 10;

const ERROR: u32 = 1;
const STDIN: u32 = 3;
const STDOUT: u32 = 5;
const STDERR: u32 = 7;
const RESIZE: u32 = 9;

pub async fn open(url: &str, stdin: bool, tty: bool, inputs: Inputs) -> Result<Outputs, String> {
    let failure = |error| format!("cannot follow the container runtime's stream: {error}");
    let (mut reader, mut writer) = upgrade(url).await.map_err(failure)?;
    let streams = [
        (ERROR, "error", true),
        (STDIN, "stdin", stdin),
        (STDOUT, "stdout", true),
        (STDERR, "stderr", !tty),
        (RESIZE, "resize", tty),
    ];
    // The server starts the process once it has answered for them all.
    for (id, kind, _) in streams.into_iter().filter(|(.., is_wanted)| *is_wanted) {
        write_frame(&mut writer, SYN_STREAM, 0, &opening(id, kind)).await.map_err(failure)?;
        while read_frame(&mut reader).await.map_err(failure)?.0 != SYN_REPLY {}
    }
    Ok(spawn(move |sender| async move {
        let typing = async {
            // The output tells why a write failed.
            forward(inputs, &mut writer, stdin, tty).await.ok();
            std::future::pending().await
        };
        tokio::select! {
            last = receive(reader, &sender) => last.unwrap_or_else(|error| Output::Failed(failure(error))),
            never = typing => never,
        }
    }))
}

async fn upgrade(url: &str) -> io::Result<(BufReader<OwnedReadHalf>, OwnedWriteHalf)> {
    let parts = url.strip_prefix("http://").and_then(|rest| rest.split_once('/'));
    let (host, path) =
        parts.ok_or_else(|| io::Error::other("its streaming server must use plain HTTP, on loopback"))?;
    let socket = TcpStream::connect(host).await?;
    socket.set_nodelay(true)?;
    let (reader, mut writer) = socket.into_split();
    let request = format!(
        "POST /{path} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\
         X-Stream-Protocol-Version: v4.channel.k8s.io\r\nContent-Length: 0\r\n\r\n"
    );
    writer.write_all(request.as_bytes()).await?;
    let (mut reader, mut head) = (BufReader::new(reader), String::new());
    while reader.read_line(&mut head).await? > "\r\n".len() {}
    if !head.starts_with("HTTP/1.1 101") {
        return Err(io::Error::other(format!("it answered {:?}", head.lines().next().unwrap_or_default())));
    }
    Ok((reader, writer))
}

/// The headers of all openings form one zlib stream, here of blocks that are merely stored.
fn opening(id: u32, kind: &str) -> Vec<u8> {
    let sized = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
    let stored = |bytes: &[u8]| {
        let length = bytes.len() as u16;
        [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), bytes].concat()
    };
    let headers = [1_u32.to_be_bytes().to_vec(), sized("streamtype"), sized(kind)].concat();
    let start = if id == ERROR { &ZLIB_HEADER[..] } else { &[] };
    // No parent stream, priority or credential. The empty block is a flush.
    [&id.to_be_bytes()[..], &[0; 6], start, &stored(&headers), &stored(&[])].concat()
}

async fn write_frame(writer: &mut OwnedWriteHalf, word: u32, flags: u32, body: &[u8]) -> io::Result<()> {
    writer.write_all(&[&word.to_be_bytes()[..], &(flags | body.len() as u32).to_be_bytes(), body].concat()).await
}

async fn read_frame(reader: &mut BufReader<OwnedReadHalf>) -> io::Result<(u32, Vec<u8>)> {
    let word = reader.read_u32().await?;
    let mut body = vec![0; (reader.read_u32().await? & (FIN - 1)) as usize];
    reader.read_exact(&mut body).await.map(|_| (word, body))
}

async fn forward(inputs: Inputs, writer: &mut OwnedWriteHalf, mut is_open: bool, tty: bool) -> io::Result<()> {
    let mut inputs = inputs.chain(futures_util::stream::iter([Input::CloseStdin]));
    while let Some(input) = inputs.next().await {
        match input {
            Input::Stdin(bytes) if is_open => {
                for chunk in bytes.chunks(MAX_DATA_BYTES) {
                    write_frame(writer, STDIN, 0, chunk).await?;
                }
            }
            Input::CloseStdin if std::mem::take(&mut is_open) => write_frame(writer, STDIN, FIN, &[]).await?,
            Input::Resize { width, height } if tty => {
                write_frame(writer, RESIZE, 0, json!({"Width": width, "Height": height}).to_string().as_bytes())
                    .await?;
            }
            _ => {}
        }
    }
    Ok(())
}

async fn receive(mut reader: BufReader<OwnedReadHalf>, sender: &mpsc::Sender<Output>) -> io::Result<Output> {
    let mut verdict = Vec::new();
    loop {
        match read_frame(&mut reader).await? {
            (_, body) if body.is_empty() => {}
            (STDOUT, body) => drop(sender.send(Output::Stdout(body.into())).await),
            (STDERR, body) => drop(sender.send(Output::Stderr(body.into())).await),
            (ERROR, body) => verdict.extend(body),
            _ => {}
        }
        if let Ok(status) = serde_json::from_slice(&verdict) {
            return Ok(ending(&status));
        }
    }
}

fn ending(status: &Value) -> Output {
    let cause = status["details"]["causes"].items().iter().find(|cause| cause["reason"] == "ExitCode");
    let code = cause.and_then(|cause| cause["message"].text().parse().ok());
    let code = code.or((status["status"] == "Success").then_some(0));
    code.map_or_else(|| Output::Failed(status["message"].text().into()), Output::Exit)
}
