//! The agent's side of exec. It holds the process's streams itself, so no byte passes through the shim.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use berth_api::session::{Input, Inputs, Output, Outputs};
use bytes::Bytes;
use futures_util::future::{self, FutureExt};
use futures_util::{StreamExt, stream};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Interest};
use tokio::sync::mpsc;

use super::run_folder::{EXEC, RunFolder};
use super::wire::Ends;
use crate::Exec;

const CHUNK_BYTES: usize = 32 << 10;
/// For a helper such as `tee` to pass on the command's last output. It is less than a probe's shortest timeout.
const LINGER: Duration = Duration::from_millis(500);
const END_OF_TYPING: &[u8] = b"\x04";

/// Runs a session until it gives its last output, or until nobody listens.
pub fn spawn<F>(session: impl FnOnce(mpsc::Sender<Output>) -> F) -> Outputs
where
    F: Future<Output = Output> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(2);
    let session = session(sender.clone());
    tokio::spawn(async move {
        tokio::select! {
            last = session => drop(sender.send(last).await),
            () = sender.closed() => {}
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}

pub async fn exec(folder: &RunFolder, exec: Exec, inputs: Inputs) -> Result<Outputs, String> {
    let request = serde_json::to_vec(&exec).map_err(|error| error.to_string())?;
    let (control, first_byte, descriptors) = folder.ask(&[&[EXEC], &request[..], b"\n"].concat()).await?;
    let ending = async move {
        let mut line = String::new();
        BufReader::new([first_byte].as_slice().chain(control)).read_line(&mut line).await.ok();
        serde_json::from_str::<Result<i32, String>>(&line).unwrap_or(Err("the container's shim has gone".into()))
    };
    let Some(Ends { stdout, stderr, stdin }) = Ends::of(descriptors) else {
        return Err(ending.await.err().unwrap_or("the process was killed as it started".into()));
    };
    Ok(spawn(move |sender| async move {
        let ending = ending.shared();
        let copy = |end, label| copy(end, label, &sender, ending.clone().then(|_| tokio::time::sleep(LINGER)));
        let outputs = future::join3(copy(Some(stdout), Output::Stdout), copy(stderr, Output::Stderr), ending.clone());
        let mut keyboard = Keyboard::new(stdin, exec.stdin, inputs);
        let typing = async move {
            keyboard.type_until_closed().await;
            if exec.tty && exec.stdin {
                keyboard.write(END_OF_TYPING).await.ok();
            }
            keyboard.finish(exec.tty).await
        };
        tokio::select! {
            (.., ending) = outputs => ending.map_or_else(Output::Failed, Output::Exit),
            never = typing => never,
        }
    }))
}

#[expect(unsafe_code, reason = "tokio has no safe way to watch a terminal or a process")]
pub fn register(end: OwnedFd, interest: Interest) -> Option<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open and the same for as long as it is owned.
    unsafe { AsyncFd::register_with_interest(end, interest) }.ok()
}

/// After `exit` it takes only what is there, since a process left in the background may hold the stream for ever.
async fn copy(
    end: Option<OwnedFd>,
    label: fn(Bytes) -> Output,
    sender: &mpsc::Sender<Output>,
    exit: impl Future<Output = ()>,
) -> Option<()> {
    let end = register(end?, Interest::READABLE)?;
    let read = |end: &OwnedFd| {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        rustix::io::read(end, rustix::buffer::spare_capacity(&mut chunk))?;
        io::Result::Ok(chunk)
    };
    let (mut exit, mut has_exited) = (std::pin::pin!(exit), false);
    loop {
        let chunk = tokio::select! {
            chunk = end.async_io(Interest::READABLE, read), if !has_exited => chunk,
            () = &mut exit, if !has_exited => {
                has_exited = true;
                continue;
            }
            else => read(end.get_ref()),
        };
        sender.send(label(chunk.ok().filter(|chunk| !chunk.is_empty())?.into())).await.ok()?;
    }
}

/// Carries a client's input to a pipe or a terminal.
pub struct Keyboard {
    end: Option<AsyncFd<OwnedFd>>,
    may_write: bool,
    inputs: stream::Fuse<Inputs>,
}

impl Keyboard {
    pub fn new(end: Option<OwnedFd>, may_write: bool, inputs: Inputs) -> Self {
        let end = end.and_then(|end| register(end, Interest::WRITABLE));
        Self { end, may_write, inputs: inputs.fuse() }
    }

    pub async fn type_until_closed(&mut self) {
        while let Some(input) = self.inputs.next().await {
            match input {
                // A process that reads no more may still have something to say.
                Input::Stdin(bytes) if self.may_write => drop(self.write(&bytes).await),
                Input::Stdin(_) => {}
                Input::Resize { width, height } => {
                    let size = Winsize { ws_row: height, ws_col: width, ws_xpixel: 0, ws_ypixel: 0 };
                    self.end.as_ref().map(|end| tcsetwinsize(end, size));
                }
                Input::CloseStdin => return,
            }
        }
    }

    async fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(end) = self.end.as_ref().filter(|_| !bytes.is_empty()) {
            let mut turn = end.writable().await?;
            // A terminal that has been hung up always counts as ready.
            if turn.ready().is_write_closed() {
                break;
            }
            if let Ok(count) = turn.try_io(|end| Ok(rustix::io::write(end, bytes)?)) {
                bytes = &bytes[count?..];
            }
        }
        Ok(())
    }

    /// Closes a pipe, while a terminal can still be resized. It never returns.
    pub async fn finish(mut self, is_terminal: bool) -> Output {
        (self.end, self.may_write) = (self.end.filter(|_| is_terminal), false);
        while !self.inputs.is_done() {
            self.type_until_closed().await;
        }
        future::pending().await
    }
}
