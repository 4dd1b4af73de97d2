//! A whole cluster at one revision, and the backup file that holds it.
//!
//! The file is `MAGIC`, three numbers (format, length of the file, revision), the entries, and the SHA-256 of all that.
//! An entry is a name and a value, each after its length. Numbers have eight bytes, the most significant first.

use std::collections::BTreeMap;

use berth_api::{Draft, Revision, Time};
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};

use crate::{Cipher, CipherError, OpenError};

const MAGIC: &[u8] = b"berth backup\n";
/// Raise it whenever the layout or the stored JSON changes meaning, and keep reading the earlier ones.
const FORMAT: u64 = 1;
/// An entry's name is an object's resource, or this and a key's name.
const KEY_PREFIX: &str = "/keys/";

pub struct Snapshot {
    pub revision: Revision,
    /// The cluster's own keys as PEM, by name.
    pub keys: BTreeMap<String, String>,
    pub objects: Vec<Draft>,
}

impl Snapshot {
    /// Whether a file that starts so could be a backup, whole or not.
    pub fn could_start(start: &[u8]) -> bool {
        start.starts_with(MAGIC) || MAGIC.starts_with(start)
    }

    pub fn encode(self, cipher: &Cipher) -> Result<Vec<u8>, CipherError> {
        let mut file = [MAGIC, &FORMAT.to_be_bytes(), &[0; 8], &self.revision.to_be_bytes()].concat();
        let mut append = |name: &str, value: &[u8]| {
            for part in [name.as_bytes(), value] {
                file.extend((part.len() as u64).to_be_bytes());
                file.extend_from_slice(part);
            }
        };
        for (name, pem) in self.keys {
            append(&format!("{KEY_PREFIX}{name}"), &cipher.seal_key(&pem)?);
        }
        for draft in self.objects {
            append(&draft.key().resource, &cipher.seal_object(&draft)?);
        }
        let length = (file.len() + SHA256_OUTPUT_LEN) as u64;
        file[MAGIC.len() + 8..][..8].copy_from_slice(&length.to_be_bytes());
        let checksum = digest(&SHA256, &file);
        file.extend_from_slice(checksum.as_ref());
        Ok(file)
    }

    /// `place` names the file in errors.
    pub fn decode(file: &[u8], place: &str, cipher: &Cipher) -> Result<Self, OpenError> {
        let mut rest = checked_body(file, place)?;
        let malformed = || damaged(place, "its entries are malformed".into());
        let encrypted = |reason| OpenError::Encrypted { place: place.into(), reason };
        let revision = take_number(&mut rest).filter(|it| *it < 1 << 62).ok_or_else(malformed)?;
        let mut snapshot = Self { revision, keys: BTreeMap::new(), objects: Vec::new() };
        while !rest.is_empty() {
            let name = take_part(&mut rest).and_then(|name| str::from_utf8(name).ok()).ok_or_else(malformed)?;
            let value = take_part(&mut rest).ok_or_else(malformed)?;
            match name.strip_prefix(KEY_PREFIX) {
                Some(name) => drop(snapshot.keys.insert(name.into(), cipher.open_key(value).map_err(encrypted)?)),
                None => snapshot.objects.push(cipher.open_object(name, value).map_err(encrypted)?),
            }
        }
        Ok(snapshot)
    }

    /// The revision after which a restored cluster goes on.
    ///
    /// Clients may have seen later ones than the backup's, even from an earlier restore of it. No cluster writes a
    /// million times a second, so the time in microseconds is past them all. The margin allows for a wrong clock.
    pub(crate) fn restart_revision(&self, now: Time) -> Revision {
        (self.revision + 1_000_000_000).max(now.millis().unsigned_abs() * 1000)
    }
}

/// What lies between the length and the checksum, if the file is whole.
fn checked_body<'a>(file: &'a [u8], place: &str) -> Result<&'a [u8], OpenError> {
    if !Snapshot::could_start(file) {
        return Err(OpenError::Unusable { place: place.into(), reason: "it is not a berth backup".into() });
    }
    let (size, mut rest) = (file.len() as u64, file.get(MAGIC.len()..).unwrap_or_default());
    match (take_number(&mut rest), take_number(&mut rest)) {
        (Some(found), _) if found > FORMAT => {
            let found = i64::try_from(found).unwrap_or(i64::MAX);
            return Err(OpenError::Newer { place: place.into(), found, known: FORMAT as i64 });
        }
        (_, None) => return Err(damaged(place, format!("it is truncated to {size} bytes"))),
        (_, Some(length)) if size < length => {
            return Err(damaged(place, format!("it is truncated to {size} of its {length} bytes")));
        }
        _ => {}
    }
    let is_intact = |checksum: &[u8]| digest(&SHA256, &file[..file.len() - checksum.len()]).as_ref() == checksum;
    let body = rest.split_last_chunk::<SHA256_OUTPUT_LEN>().filter(|(_, checksum)| is_intact(*checksum));
    body.map(|(body, _)| body).ok_or_else(|| damaged(place, "it fails its checksum".into()))
}

fn damaged(place: &str, reason: String) -> OpenError {
    OpenError::Damaged { place: place.into(), reason, remedy: "nothing was restored; use another copy" }
}

fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    bytes.split_off(..8)?.try_into().ok().map(u64::from_be_bytes)
}

fn take_part<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_number(bytes)?).ok()?;
    bytes.split_off(..length)
}
