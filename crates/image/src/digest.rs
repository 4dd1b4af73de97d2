//! SHA-256 digests, spelled `sha256:HEX`.

use std::io::{self, Read};

use sha2::{Digest, Sha256};

pub fn of(bytes: &[u8]) -> String {
    spell(Sha256::new_with_prefix(bytes))
}

pub fn of_content(content: impl Read) -> io::Result<String> {
    Hashing::new(content).finish()
}

pub fn hex(digest: &str) -> &str {
    digest.trim_start_matches("sha256:")
}

/// A digest becomes a file name, so it is checked first.
pub fn is_well_formed(digest: &str) -> bool {
    digest
        .strip_prefix("sha256:")
        .is_some_and(|hex| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn spell(hasher: Sha256) -> String {
    hasher.finalize().iter().fold("sha256:".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}

/// Hashes whatever is read through it.
pub struct Hashing<R> {
    inner: R,
    hasher: Sha256,
}

impl<R: Read> Hashing<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, hasher: Sha256::new() }
    }

    /// Reads the rest, and gives the digest of it all.
    pub fn finish(mut self) -> io::Result<String> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(spell(self.hasher))
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}
