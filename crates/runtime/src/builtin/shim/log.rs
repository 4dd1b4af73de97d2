//! Copies a container's output into its log.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use berth_api::Time;

use crate::builtin::{MAX_LOG_BYTES, rotated};

const CHUNK_BYTES: usize = 16 << 10;

pub struct Log {
    path: PathBuf,
    file: File,
    bytes: u64,
}

impl Log {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        Ok(Self { file: File::create(&path)?, path, bytes: 0 })
    }

    fn append(&mut self, records: &[u8]) -> io::Result<()> {
        if self.bytes >= MAX_LOG_BYTES {
            std::fs::rename(&self.path, rotated(&self.path)).ok();
            *self = Self::create(self.path.clone())?;
        }
        // Half a record would spoil the next one too.
        self.file.write_all_at(records, self.bytes).inspect_err(|_| drop(self.file.set_len(self.bytes)))?;
        self.bytes += records.len() as u64;
        Ok(())
    }
}

pub struct Stream {
    pub name: &'static str,
    pub end: File,
}

impl Stream {
    /// Copies one chunk. `None` means that the stream has ended.
    pub fn copy(&mut self, log: &mut Log, now: Time) -> Option<usize> {
        let mut buffer = [0; CHUNK_BYTES];
        let count = match self.end.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Some(0),
            outcome => outcome.ok().filter(|count| *count > 0)?,
        };
        let (mut records, head) = (Vec::new(), format!("{} {} ", now.precise(), self.name));
        for line in buffer[..count].split_inclusive(|byte| *byte == b'\n') {
            let (tag, end): (&[u8], &[u8]) = if line.ends_with(b"\n") { (b"F ", b"") } else { (b"P ", b"\n") };
            records.extend([head.as_bytes(), tag, line, end].concat());
        }
        // A full disk costs the log, not the container.
        log.append(&records).ok();
        Some(count)
    }
}
