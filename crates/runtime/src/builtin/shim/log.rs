//! Copies one of a container's output streams into its log.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};

use berth_api::Time;

const CHUNK_BYTES: usize = 16 << 10;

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
    pub fn copy(&mut self, mut log: &File, now: Time) -> io::Result<usize> {
        let mut buffer = [0; CHUNK_BYTES];
        let count = self.pipe.read(&mut buffer)?;
        let (mut records, head) = (Vec::new(), format!("{} {} ", now.precise(), self.name));
        for line in buffer[..count].split_inclusive(|byte| *byte == b'\n') {
            let (tag, end): (&[u8], &[u8]) = if line.ends_with(b"\n") { (b"F ", b"") } else { (b"P ", b"\n") };
            records.extend([head.as_bytes(), tag, line, end].concat());
        }
        // A full disk costs the log, not the container.
        log.write_all(&records).ok();
        Ok(count)
    }
}
