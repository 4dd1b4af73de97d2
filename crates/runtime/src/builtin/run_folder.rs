//! The folder of one run, through which an agent and a shim talk.
//!
//! A shim outlives upgrades, so these files and bytes may gain fields but never change meaning:
//!
//! - `plan.json` is written by the agent, `start.json` and `exit.json` by the shim, and `interrupted` by `berth down`.
//! - On `control`, the shim greets each connection with one byte once `start.json` is there, reads one byte for each
//!   order, and closes once `exit.json` is there. So nobody needs a process ID, which might have been reused.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use berth_image::Image;
use berth_lifecycle::{ContainerId, Exit, Fault, Launch, Signal, Started};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;

use super::sandbox::PodFolder;
use super::wire;
use crate::folders::remove_tree;

pub const GREETING: u8 = b'+';
pub const STOP: u8 = b'T';
pub const KILL: u8 = b'K';
/// A line of JSON with an `Exec` follows. The answer is the process's streams, then a line with its exit code or an error.
pub const EXEC: u8 = b'E';
/// The answer is the terminal, if there is one, and then a byte whenever the log has grown.
pub const WATCH: u8 = b'W';
/// Like `WATCH`, but also answered with the pipe of standard input.
pub const TYPE: u8 = b'I';
/// The answer is the container's PID namespace.
pub const NAMESPACE: u8 = b'N';

const CONNECT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub launch: Launch,
    pub image: Image,
    /// Topmost first.
    pub layers: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct RunFolder(PathBuf);

impl RunFolder {
    pub fn of(root: &Path, id: &ContainerId) -> Self {
        Self::within(&PodFolder::new(root, &id.pod_uid), id)
    }

    pub fn sibling(&self, id: &ContainerId) -> Self {
        Self::within(&PodFolder::around(&self.0), id)
    }

    fn within(pod: &PodFolder, id: &ContainerId) -> Self {
        Self(pod.path().join(format!("{}.{}", id.name, id.run)))
    }

    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn log_file(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn last_words_file(&self) -> PathBuf {
        self.0.join("last-words")
    }

    /// What the container has written to.
    pub fn written_paths(&self) -> Vec<PathBuf> {
        vec![self.0.join("upper"), self.last_words_file(), self.log_file(), rotated(&self.log_file())]
    }

    /// Clears away any earlier try, and returns the socket for the shim.
    pub fn create(&self, plan: &Plan) -> io::Result<UnixListener> {
        self.remove()?;
        fs::create_dir(&self.0)?;
        self.write("plan.json", plan)?;
        let folder = File::open(&self.0)?;
        UnixListener::bind(socket_path(&folder))
    }

    pub fn remove(&self) -> io::Result<()> {
        remove_tree(&self.0)
    }

    pub fn plan(&self) -> io::Result<Plan> {
        self.read("plan.json")
    }

    pub fn record_start(&self, outcome: Result<&Started, &Fault>) -> io::Result<()> {
        // Room for the exit is taken now, in case the disk is full by then.
        fs::write(self.0.join("room"), [b' '; 512])?;
        self.write("start.json", &outcome)
    }

    pub fn record_exit(&self, exit: &Exit) -> io::Result<()> {
        File::options().write(true).open(self.0.join("room"))?.write_all(&serde_json::to_vec(exit)?)?;
        fs::rename(self.0.join("room"), self.0.join("exit.json"))
    }

    /// Notes that the coming exit is not the container's own doing.
    pub fn record_interruption(&self) {
        File::create(self.0.join("interrupted")).ok();
    }

    /// `None` if there is no shim and no word from one.
    pub async fn await_start(&self) -> Option<Result<Started, Fault>> {
        self.connect().await;
        self.read("start.json").ok()
    }

    pub async fn is_live(&self) -> bool {
        self.connect().await.is_some()
    }

    pub async fn signal(&self, signal: Signal) {
        if let Some(mut stream) = self.connect().await {
            drop(stream.write_u8(if signal == Signal::Kill { KILL } else { STOP }).await);
        }
    }

    /// Gives an order, and returns the connection, the first byte of the answer and the descriptors on it.
    pub async fn ask(&self, order: &[u8]) -> Result<(UnixStream, u8, Vec<OwnedFd>), String> {
        let attempt = async {
            let mut stream = self.connect().await?;
            stream.write_all(order).await.ok()?;
            let (byte, descriptors) = stream.async_io(Interest::READABLE, || wire::receive(&stream)).await.ok()?;
            Some((stream, byte, descriptors))
        };
        attempt.await.ok_or_else(|| "the container is not running".into())
    }

    /// It blocks, since only another shim asks.
    pub fn process_namespace(&self) -> Option<OwnedFd> {
        let folder = File::open(&self.0).ok()?;
        let mut stream = std::os::unix::net::UnixStream::connect(socket_path(&folder)).ok()?;
        stream.read_exact(&mut [0]).and_then(|()| stream.write_all(&[NAMESPACE])).ok()?;
        wire::receive(stream).ok()?.1.pop()
    }

    /// `None` if the shim went without recording the exit.
    pub async fn await_exit(&self) -> Option<Exit> {
        while let Some(mut stream) = self.connect().await {
            drop(stream.read_u8().await);
        }
        let interruption = self.0.join("interrupted").exists().then_some(Fault::Interrupted);
        self.read("exit.json").ok().map(|exit: Exit| Exit { fault: interruption.or(exit.fault), ..exit })
    }

    /// `None` only when the shim is gone: running out of descriptors must not pass for that.
    async fn connect(&self) -> Option<UnixStream> {
        use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
        loop {
            let attempt = async {
                let folder = File::open(&self.0)?;
                let mut stream = UnixStream::connect(socket_path(&folder)).await?;
                stream.read_u8().await.map(|_| stream)
            };
            match attempt.await {
                Ok(stream) => return Some(stream),
                Err(error)
                    if matches!(error.kind(), ConnectionRefused | ConnectionReset | NotFound | UnexpectedEof) =>
                {
                    return None;
                }
                Err(_) => tokio::time::sleep(CONNECT_PAUSE).await,
            }
        }
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> io::Result<T> {
        Ok(serde_json::from_slice(&fs::read(self.0.join(name))?)?)
    }

    fn write(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let staged = self.0.join("staged");
        fs::write(&staged, serde_json::to_vec(value)?)?;
        fs::rename(staged, self.0.join(name))
    }
}

/// The one earlier file of a log.
pub fn rotated(log_file: &Path) -> PathBuf {
    log_file.with_extension("1")
}

/// A socket's path may have only 107 bytes, so it goes through the folder's descriptor.
fn socket_path(folder: &File) -> String {
    format!("/proc/self/fd/{}/control", folder.as_raw_fd())
}
