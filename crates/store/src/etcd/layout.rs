//! Where a cluster is in etcd, and reading all of it.

use std::collections::BTreeMap;

use berth_api::{Draft, Key, Revision};
use serde_json::{Value, json};

use super::members::{LONG_PATIENCE, Members};
use super::wire::{Condition, Entries, Entry, Operation, RANGE, Range};
use crate::{Cipher, CipherError, OpenError};

/// Raise it, with a migration, whenever these keys or the stored JSON change meaning.
const FORMAT: i64 = 1;
const PAGE_ENTRIES: i64 = 1000;

pub const ROOT: &str = "/berth/";
pub const META: &str = "/berth/meta/";
/// The `Charter`. Only a restore writes it again.
pub const CHARTER: &str = "/berth/meta/cluster";
/// Written along with every object, so that one small read tells how far a copy must have come. etcd's own revision
/// cannot tell: other keys move it, and before 3.5 a watch does not report that on request.
///
/// With a removal, it holds the object's last state.
pub const HEAD: &str = "/berth/meta/head";
/// Names the server that runs the controllers, and goes with its lease.
pub const LEADER: &str = "/berth/meta/leader";
pub const KEYS: &str = "/berth/keys/";
pub const OBJECTS: &str = "/berth/objects/";

#[derive(Clone, Copy, Default)]
pub struct Charter {
    /// When it was written.
    pub written: i64,
    /// Added to etcd's revisions, so that a restored cluster's go on past its earlier ones.
    pub offset: Revision,
    pub is_whole: bool,
}

impl Charter {
    /// `None` if etcd holds no cluster. It comes with etcd's present revision.
    pub async fn read(members: &Members) -> Result<(Option<Self>, i64), OpenError> {
        let found: Entries = members.ask(RANGE, Range::of(CHARTER)).await.map_err(|fault| members.unusable(fault))?;
        let Some(entry) = found.entries.first() else { return Ok((None, found.header.revision)) };
        let value: Value = serde_json::from_slice(&entry.value).unwrap_or_default();
        match (value["format"].as_i64(), value["offset"].as_u64(), value["whole"].as_bool()) {
            (Some(FORMAT), Some(offset), Some(is_whole)) if offset < 1 << 62 => {
                Ok((Some(Self { written: entry.modified, offset, is_whole }), found.header.revision))
            }
            (Some(found), ..) if found > FORMAT => {
                Err(OpenError::Newer { place: members.to_string(), found, known: FORMAT })
            }
            _ => Err(unreadable(members, entry, CipherError::Altered)),
        }
    }

    pub fn put(&self) -> Operation {
        Operation::putting(
            CHARTER,
            json!({"format": FORMAT, "offset": self.offset, "whole": self.is_whole}).to_string(),
        )
    }

    /// Keeps a server from writing into a cluster that has been restored under it.
    pub fn still_holds(&self) -> Condition {
        Condition::written_at(CHARTER, self.written)
    }

    pub fn revision(&self, in_etcd: i64) -> Revision {
        self.offset + in_etcd.unsigned_abs()
    }

    /// A revision from before a restore gives one that no key has.
    pub fn in_etcd(&self, revision: Revision) -> i64 {
        i64::try_from(revision.saturating_sub(self.offset)).ok().filter(|revision| *revision > 0).unwrap_or(-1)
    }
}

pub fn path_of(key: &Key) -> String {
    format!("{OBJECTS}{}/{}/{}", key.resource, key.namespace, key.name)
}

pub enum Place<'a> {
    Object(Key),
    ClusterKey(&'a str),
    Other(&'a str),
}

impl<'a> Place<'a> {
    pub fn of(entry: &'a Entry) -> Self {
        let path = str::from_utf8(&entry.key).unwrap_or_default();
        let object = path.strip_prefix(OBJECTS).and_then(|rest| {
            let (resource, rest) = rest.split_once('/')?;
            rest.split_once('/').map(|(namespace, name)| Key::new(resource, namespace, name))
        });
        object.map(Self::Object).or(path.strip_prefix(KEYS).map(Self::ClusterKey)).unwrap_or(Self::Other(path))
    }
}

pub fn open_object(cipher: &Cipher, key: &Key, value: &[u8]) -> Result<Draft, CipherError> {
    Some(cipher.open_object(&key.resource, value)?).filter(|draft| draft.key() == key).ok_or(CipherError::Altered)
}

pub fn unreadable(members: &Members, entry: &Entry, reason: CipherError) -> OpenError {
    let place = members.to_string();
    match reason {
        CipherError::Altered => OpenError::Damaged {
            place,
            reason: format!("berth did not write what is in {}", String::from_utf8_lossy(&entry.key)),
            remedy: "delete that key, or restore a backup",
        },
        reason => OpenError::Encrypted { place, reason },
    }
}

/// All of a cluster at one revision.
pub struct Contents<T> {
    pub charter: Charter,
    /// etcd's revision when this was read.
    pub read_at: i64,
    /// The revision of the latest change to an object, which all servers agree on.
    pub revision: Revision,
    /// When `LEADER` was written, or 0.
    pub leader: i64,
    pub keys: BTreeMap<String, String>,
    pub objects: Vec<T>,
    /// What the cipher would now write in another form.
    pub outdated_objects: Vec<Key>,
    pub has_outdated_keys: bool,
}

pub async fn read<T>(
    members: &Members,
    cipher: &Cipher,
    make: fn(Draft, Revision) -> T,
) -> Result<Contents<T>, OpenError> {
    let (charter, read_at) = match Charter::read(members).await? {
        (Some(charter), revision) if charter.is_whole => (charter, revision),
        (Some(_), _) => return Err(OpenError::HalfRestored { place: members.to_string() }),
        (None, _) => return Err(OpenError::Empty { place: members.to_string() }),
    };
    let mut contents = Contents {
        charter,
        read_at,
        revision: charter.revision(charter.written),
        leader: 0,
        keys: BTreeMap::new(),
        objects: Vec::new(),
        outdated_objects: Vec::new(),
        has_outdated_keys: false,
    };
    let mut range = Range { limit: PAGE_ENTRIES, revision: read_at, ..Range::under(ROOT) };
    loop {
        let page = members.current().call(RANGE, range.clone(), LONG_PATIENCE).await;
        let page: Entries = page.map_err(|fault| members.unusable(fault))?;
        for entry in &page.entries {
            contents.add(entry, cipher, make).map_err(|reason| unreadable(members, entry, reason))?;
        }
        match page.entries.last().filter(|_| page.more) {
            Some(last) => range.key = [&last.key[..], &[0]].concat(),
            None => return Ok(contents),
        }
    }
}

impl<T> Contents<T> {
    fn add(&mut self, entry: &Entry, cipher: &Cipher, make: fn(Draft, Revision) -> T) -> Result<(), CipherError> {
        let revision = self.charter.revision(entry.modified);
        match Place::of(entry) {
            Place::Object(key) => {
                self.objects.push(make(open_object(cipher, &key, &entry.value)?, revision));
                self.revision = self.revision.max(revision);
                if cipher.is_outdated(&key.resource, &entry.value) {
                    self.outdated_objects.push(key);
                }
            }
            Place::ClusterKey(name) => {
                self.keys.insert(name.into(), cipher.open_key(&entry.value)?);
                self.has_outdated_keys |= cipher.is_outdated_key(&entry.value);
            }
            Place::Other(HEAD) => self.revision = self.revision.max(revision),
            Place::Other(LEADER) => self.leader = entry.modified,
            Place::Other(_) => {}
        }
        Ok(())
    }
}
