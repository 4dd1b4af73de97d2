//! Serves container logs.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use berth_api::{LogRequest, NodeStreams, Reason, Status, Time};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, AsyncSeekExt, BufReader};

use crate::Agent;

const CHUNK_BYTES: usize = 32 << 10;
const FOLLOW_PAUSE: Duration = Duration::from_millis(100);

#[async_trait]
impl NodeStreams for Agent {
    fn name(&self) -> &str {
        &self.machine.name
    }

    async fn logs(&self, request: LogRequest) -> Result<BoxStream<'static, Bytes>, Status> {
        let life = self.records.load(&request.pod_uid).ok_or("the pod is waiting to start".to_owned());
        let id = life.and_then(|life| life.logged_run(&request.container, request.previous));
        let id = id.map_err(|why| Reason::BadRequest.because(why))?;
        let path = self.runtime.log_file(&id);
        // A run that failed to start has no file.
        let Ok(file) = File::open(&path).await else { return Ok(stream::empty().boxed()) };
        let runtime = self.runtime.clone();
        let mut reader = Reader {
            file: BufReader::with_capacity(CHUNK_BYTES, file),
            path,
            record: Vec::new(),
            is_mid_line: false,
            bytes_left: request.limit_bytes.unwrap_or(usize::MAX),
            exit: request.follow.then(|| async move { drop(runtime.wait(&id).await) }.boxed()),
            request,
        };
        reader
            .skip_to_tail()
            .await
            .map_err(|error| Reason::InternalError.because(format!("cannot read the log: {error}")))?;
        Ok(stream::unfold(reader, |mut reader| async { Some((reader.next_chunk().await?, reader)) }).boxed())
    }
}

struct Reader {
    request: LogRequest,
    path: PathBuf,
    file: BufReader<File>,
    /// What has been read of the next record.
    record: Vec<u8>,
    is_mid_line: bool,
    bytes_left: usize,
    /// Resolves when nothing more will be written. `None` once that is so, or when not following.
    exit: Option<BoxFuture<'static, ()>>,
}

/// A record's time, whether it ends a line, and its text.
fn parse(record: &[u8]) -> Option<(&str, bool, &[u8])> {
    let mut parts = record.splitn(4, |byte| *byte == b' ');
    let (time, tag, text) = (str::from_utf8(parts.next()?).ok()?, parts.nth(1)?, parts.next()?);
    Some(if tag == b"F" { (time, true, text) } else { (time, false, text.strip_suffix(b"\n")?) })
}

impl Reader {
    async fn skip_to_tail(&mut self) -> std::io::Result<()> {
        let Some(wanted) = self.request.tail_lines else { return Ok(()) };
        let (mut starts, mut offset, mut is_mid_line, mut record) = (VecDeque::new(), 0, false, Vec::new());
        while self.file.read_until(b'\n', &mut record).await? > 0 && record.ends_with(b"\n") {
            starts.extend((!is_mid_line).then_some(offset));
            starts.drain(..starts.len().saturating_sub(wanted));
            is_mid_line = parse(&record).is_some_and(|(_, ends_line, _)| !ends_line);
            offset += record.len() as u64;
            record.clear();
        }
        self.file.seek(std::io::SeekFrom::Start(starts.front().copied().unwrap_or(offset))).await.map(drop)
    }

    async fn next_chunk(&mut self) -> Option<Bytes> {
        let mut chunk = Vec::new();
        while chunk.len() < CHUNK_BYTES.min(self.bytes_left) {
            self.file.read_until(b'\n', &mut self.record).await.ok()?;
            if !self.record.ends_with(b"\n") && self.request.follow {
                self.cross_rotation().await.ok();
            }
            if self.record.ends_with(b"\n") {
                self.render(&mut chunk);
            } else if let Some(exit) = self.exit.as_mut().filter(|_| chunk.is_empty()) {
                if tokio::time::timeout(FOLLOW_PAUSE, exit).await.is_ok() {
                    self.exit = None;
                }
            } else {
                break;
            }
        }
        chunk.truncate(self.bytes_left);
        self.bytes_left -= chunk.len();
        (!chunk.is_empty()).then(|| chunk.into())
    }

    /// Reads on, from the next file if this one has been rotated away and has nothing left.
    async fn cross_rotation(&mut self) -> std::io::Result<()> {
        let next = File::open(&self.path).await?;
        if next.metadata().await?.ino() != self.file.get_ref().metadata().await?.ino()
            && self.file.fill_buf().await?.is_empty()
        {
            self.file = BufReader::with_capacity(CHUNK_BYTES, next);
        }
        self.file.read_until(b'\n', &mut self.record).await.map(drop)
    }

    fn render(&mut self, chunk: &mut Vec<u8>) {
        let is_recent =
            |time: &str| self.request.since.is_none_or(|since| time.parse::<Time>().is_ok_and(|time| time >= since));
        if let Some((time, ends_line, text)) = parse(&self.record).filter(|(time, ..)| is_recent(time)) {
            if self.request.timestamps && !self.is_mid_line {
                chunk.extend(time.bytes().chain([b' ']));
            }
            chunk.extend(text);
            self.is_mid_line = !ends_line;
        }
        self.record.clear();
    }
}
