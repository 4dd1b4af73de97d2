//! Turns the records of a container's log into the text that it wrote.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use berth_api::{LogRequest, Time};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::rotation::{self, Part};

const CHUNK_BYTES: usize = 32 << 10;
const FOLLOW_PAUSE: Duration = Duration::from_millis(100);

/// `exit` resolves when nothing more will be written.
pub async fn read(
    path: PathBuf,
    request: LogRequest,
    exit: impl Future<Output = ()> + Send + 'static,
) -> io::Result<BoxStream<'static, Bytes>> {
    let (mut parts, tail_lines) = (rotation::parts_after(&path, None), request.tail_lines);
    let skip = move || tail_lines.map_or(Ok(()), |lines| rotation::skip_to_tail(&mut parts, lines)).map(|()| parts);
    let mut later = tokio::task::spawn_blocking(skip).await??;
    // A run that failed to start has no file.
    let Some(Part { file, inode }) = later.pop_front() else { return Ok(stream::empty().boxed()) };
    let reader = Reader {
        path,
        file: buffered(file),
        inode,
        later,
        record: Vec::new(),
        lines: Default::default(),
        bytes_left: request.limit_bytes.unwrap_or(usize::MAX),
        exit: request.follow.then(|| exit.boxed()),
        request,
    };
    Ok(stream::unfold(reader, |mut reader| async { Some((reader.next_chunk().await?, reader)) }).boxed())
}

fn buffered(file: std::fs::File) -> BufReader<File> {
    BufReader::with_capacity(CHUNK_BYTES, File::from_std(file))
}

pub struct Record<'a> {
    time: &'a str,
    is_error: bool,
    pub ends_line: bool,
    text: &'a [u8],
}

impl<'a> Record<'a> {
    pub fn parse(record: &'a [u8]) -> Option<Self> {
        let mut parts = record.splitn(4, |byte| *byte == b' ');
        let (time, is_error) = (str::from_utf8(parts.next()?).ok()?, parts.next()? == b"stderr");
        let (ends_line, text) = (parts.next()? == b"F", parts.next()?);
        Some(Self { time, is_error, ends_line, text: if ends_line { text } else { text.strip_suffix(b"\n")? } })
    }
}

/// The line that a stream is in. It is held back until it ends, or the other stream's lines would land inside it.
#[derive(Default)]
struct Line {
    held: Vec<u8>,
    is_begun: bool,
}

struct Reader {
    request: LogRequest,
    path: PathBuf,
    file: BufReader<File>,
    inode: u64,
    later: VecDeque<Part>,
    /// What has been read of the next record.
    record: Vec<u8>,
    /// Of standard output and standard error.
    lines: [Line; 2],
    bytes_left: usize,
    /// `None` once nothing more will be written, or when not following.
    exit: Option<BoxFuture<'static, ()>>,
}

impl Reader {
    async fn next_chunk(&mut self) -> Option<Bytes> {
        let mut chunk = Vec::new();
        while chunk.len() < CHUNK_BYTES.min(self.bytes_left) {
            if self.read_record().await.ok()? {
                self.render(&mut chunk);
            } else if let Some(exit) = self.exit.as_mut().filter(|_| chunk.is_empty()) {
                if tokio::time::timeout(FOLLOW_PAUSE, exit).await.is_ok() {
                    self.exit = None;
                }
            } else {
                if self.exit.is_none() {
                    self.lines.iter_mut().for_each(|line| chunk.append(&mut line.held));
                }
                break;
            }
        }
        chunk.truncate(self.bytes_left);
        self.bytes_left -= chunk.len();
        (!chunk.is_empty()).then(|| chunk.into())
    }

    /// Returns whether there is a whole record now.
    async fn read_record(&mut self) -> io::Result<bool> {
        loop {
            self.file.read_until(b'\n', &mut self.record).await?;
            if self.record.ends_with(b"\n") {
                return Ok(true);
            }
            if let Some(Part { file, inode }) = self.later.pop_front() {
                (self.file, self.inode) = (buffered(file), inode);
                self.record.clear();
                continue;
            }
            if self.request.follow {
                // This file is then read once more, since it may have grown just before it was rotated.
                self.later = rotation::parts_after(&self.path, Some(self.inode));
            }
            if self.later.is_empty() {
                return Ok(false);
            }
        }
    }

    fn render(&mut self, chunk: &mut Vec<u8>) {
        let is_recent =
            |time: &str| self.request.since.is_none_or(|since| time.parse::<Time>().is_ok_and(|time| time >= since));
        if let Some(record) = Record::parse(&self.record).filter(|it| is_recent(it.time)) {
            let line = &mut self.lines[usize::from(record.is_error)];
            if self.request.timestamps && !line.is_begun {
                line.held.extend(record.time.bytes().chain([b' ']));
            }
            line.held.extend(record.text);
            line.is_begun = !record.ends_line;
            if record.ends_line || line.held.len() >= CHUNK_BYTES {
                chunk.append(&mut line.held);
            }
        }
        self.record.clear();
    }
}
