//! The agent's side of attach. Output is read back from the log, so a slow client costs the container nothing.

use std::io::{self, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use berth_api::session::{Inputs, Output, Outputs};
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use super::run_folder::{RunFolder, TYPE, WATCH, rotated};
use super::session::{Keyboard, spawn};

const CHUNK_BYTES: usize = 32 << 10;

pub async fn attach(folder: RunFolder, stdin: bool, inputs: Inputs) -> Result<Outputs, String> {
    let unreadable = |error| format!("cannot read the container's output: {error}");
    let terminal = folder.plan().map_err(unreadable)?.launch.terminal;
    let stdin = stdin && terminal.stdin;
    let tail = Tail::from_now(folder.log_file()).await.map_err(unreadable)?;
    let (control, _, mut descriptors) = folder.ask(&[if stdin { TYPE } else { WATCH }]).await?;
    let mut keyboard = Keyboard::new(descriptors.pop(), stdin, inputs);
    // As in Kubernetes, a client that has nothing more to type is detached, unless that also closes the input.
    let stays = !stdin || (terminal.stdin_once && !terminal.tty);
    let typing = async move {
        keyboard.type_until_closed().await;
        if stays { keyboard.finish(terminal.tty).await } else { Output::Exit(0) }
    };
    Ok(spawn(move |sender| async move {
        tokio::select! {
            outcome = tail.follow(control, &sender) => match outcome {
                Ok(()) => Output::Exit(folder.await_exit().await.map_or(137, |exit| exit.code)),
                Err(error) => Output::Failed(unreadable(error)),
            },
            last = typing => last,
        }
    }))
}

struct Tail {
    path: PathBuf,
    file: BufReader<File>,
    /// What has been read of the next record.
    record: Vec<u8>,
    /// The first record read began before the client came.
    skips_record: bool,
}

impl Tail {
    async fn from_now(path: PathBuf) -> io::Result<Self> {
        let mut file = File::open(&path).await?;
        let skips_record = file.seek(SeekFrom::End(-1)).await.is_ok();
        Ok(Self { path, file: BufReader::with_capacity(CHUNK_BYTES, file), record: Vec::new(), skips_record })
    }

    /// The shim sends a byte whenever the log has grown, and closes when it will grow no more.
    async fn follow(mut self, mut control: UnixStream, sender: &mpsc::Sender<Output>) -> io::Result<()> {
        let mut is_live = true;
        loop {
            // Asked first, because a file that has a successor is complete.
            let successor = self.successor().await?;
            self.send_rest(sender).await?;
            match successor {
                Some(file) => self.file = BufReader::with_capacity(CHUNK_BYTES, file),
                None if is_live => is_live = matches!(control.read(&mut [0; 512]).await, Ok(1..)),
                None => return Ok(()),
            }
        }
    }

    async fn successor(&self) -> io::Result<Option<File>> {
        let own = self.file.get_ref().metadata().await?;
        let path = if own.nlink() == 0 { rotated(&self.path) } else { self.path.clone() };
        let Ok(file) = File::open(path).await else { return Ok(None) };
        Ok((file.metadata().await?.ino() != own.ino()).then_some(file))
    }

    async fn send_rest(&mut self, sender: &mpsc::Sender<Output>) -> io::Result<()> {
        let (mut chunk, mut is_stderr) = (Vec::new(), false);
        loop {
            self.file.read_until(b'\n', &mut self.record).await?;
            let record = self.record.ends_with(b"\n").then(|| std::mem::take(&mut self.record));
            if record.is_some() && std::mem::take(&mut self.skips_record) {
                continue;
            }
            let next = record.as_deref().and_then(parse);
            if !chunk.is_empty() && (chunk.len() >= CHUNK_BYTES || next.is_none_or(|(kind, _)| kind != is_stderr)) {
                let label = if is_stderr { Output::Stderr } else { Output::Stdout };
                sender.send(label(std::mem::take(&mut chunk).into())).await.ok();
            }
            match next {
                Some((kind, text)) => {
                    is_stderr = kind;
                    chunk.extend(text);
                }
                None if record.is_none() => return Ok(()),
                None => {}
            }
        }
    }
}

/// Whether the record is from standard error, and the bytes that were written.
fn parse(record: &[u8]) -> Option<(bool, &[u8])> {
    let mut parts = record.splitn(4, |byte| *byte == b' ').skip(1);
    let (stream, tag, text) = (parts.next()?, parts.next()?, parts.next()?);
    Some((stream == b"stderr", if tag == b"F" { text } else { text.strip_suffix(b"\n")? }))
}
