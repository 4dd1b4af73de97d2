//! Copies a container's output into its log.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::path::PathBuf;

use berth_api::Time;

const CHUNK_BYTES: usize = 16 << 10;

/// The log is rotated at this size, and one earlier file is kept.
const MAX_FILE_BYTES: usize = 10 << 20;

pub struct Log {
    path: PathBuf,
    file: File,
    bytes: usize,
}

impl Log {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        Ok(Self { file: File::create(&path)?, path, bytes: 0 })
    }

    fn append(&mut self, records: &[u8]) -> io::Result<()> {
        if self.bytes >= MAX_FILE_BYTES {
            std::fs::rename(&self.path, self.path.with_extension("1")).ok();
            *self = Self::create(self.path.clone())?;
        }
        self.bytes += records.len();
        self.file.write_all(records)
    }
}

pub struct Stream {
    name: &'static str,
    pub pipe: PipeReader,
}

impl Stream {
    pub fn new(name: &'static str, pipe: PipeReader) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok(Self { name, pipe })
    }

    /// Copies one chunk. `Ok(0)` means that the stream has ended, and an error that it has nothing now.
    pub fn copy(&mut self, log: &mut Log, now: Time) -> io::Result<usize> {
        let mut buffer = [0; CHUNK_BYTES];
        let count = self.pipe.read(&mut buffer)?;
        let (mut records, head) = (Vec::new(), format!("{} {} ", now.precise(), self.name));
        for line in buffer[..count].split_inclusive(|byte| *byte == b'\n') {
            let (tag, end): (&[u8], &[u8]) = if line.ends_with(b"\n") { (b"F ", b"") } else { (b"P ", b"\n") };
            records.extend([head.as_bytes(), tag, line, end].concat());
        }
        // A full disk costs the log, not the container.
        log.append(&records).ok();
        Ok(count)
    }
}
