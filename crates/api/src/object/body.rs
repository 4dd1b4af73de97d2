//! The JSON of a stored object. Its `managedFields`, which few readers want and many objects have in common, are kept
//! apart.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Pool, Revision};

pub const MANAGED_START: &[u8] = b",\"managedFields\":[";

#[derive(Debug)]
pub struct Body {
    pub content: Bytes,
    managed: Box<[Entry]>,
    /// Where in `content` they belong.
    managed_at: usize,
}

#[derive(Debug)]
struct Entry {
    shared: Arc<[u8]>,
    /// The rest, from where it names a pod's address, as no other pod's does.
    own: Box<[u8]>,
}

impl Entry {
    fn new(json: &[u8]) -> Self {
        static POOL: Pool<u8> = Pool::new();
        static ADDRESS: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#"k:{\"ip\":"#));
        let (shared, own) = json.split_at(ADDRESS.find(json).unwrap_or(json.len()));
        Self { shared: POOL.share(shared), own: own.into() }
    }
}

/// Just after the brace that opens `metadata`. Encoding puts it straight after two strings, so it is the first match.
fn metadata_start(json: &[u8]) -> Option<usize> {
    static METADATA: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\"metadata\":{"));
    Some(METADATA.find(json)? + METADATA.needle().len())
}

impl Body {
    /// From the JSON of a draft, and where its `managedFields` entries are.
    pub fn new(json: &[u8], managed: &[Range<usize>], revision: Revision) -> Self {
        let split = metadata_start(json).unwrap_or(0);
        let version = if revision == 0 { String::new() } else { format!("\"resourceVersion\":\"{revision}\",") };
        let gap = match (managed.first(), managed.last()) {
            (Some(first), Some(last)) => first.start - MANAGED_START.len()..last.end + 1,
            _ => split..split,
        };
        Self {
            content: [&json[..split], version.as_bytes(), &json[split..gap.start], &json[gap.end..]].concat().into(),
            managed: managed.iter().map(|entry| Entry::new(&json[entry.clone()])).collect(),
            managed_at: gap.start + version.len(),
        }
    }

    /// From the JSON of a draft alone. `None` if its metadata is not laid out as a draft's is.
    pub fn parse(json: &str, revision: Revision) -> Option<Self> {
        #[derive(Deserialize)]
        struct Metadata<'a> {
            #[serde(borrow, default, rename = "managedFields")]
            entries: Vec<&'a RawValue>,
        }
        let mut reader = serde_json::Deserializer::from_str(&json[metadata_start(json.as_bytes())? - 1..]);
        let place = |entry: &&RawValue| {
            let start = entry.get().as_ptr().addr() - json.as_ptr().addr();
            start..start + entry.get().len()
        };
        let managed: Vec<_> = Metadata::deserialize(&mut reader).ok()?.entries.iter().map(place).collect();
        let json = json.as_bytes();
        let is_tight = managed.first().is_none_or(|first| json[..first.start].ends_with(MANAGED_START))
            && managed.last().is_none_or(|last| json[last.end..].starts_with(b"]"));
        is_tight.then(|| Self::new(json, &managed, revision))
    }

    pub fn unmanaged(content: Bytes) -> Self {
        Self { content, managed: Box::default(), managed_at: 0 }
    }

    pub fn json(&self) -> Bytes {
        if self.managed.is_empty() {
            return self.content.clone();
        }
        let mut json = Vec::with_capacity(self.size());
        self.write_json(&mut json);
        json.into()
    }

    pub fn write_json(&self, json: &mut Vec<u8>) {
        json.extend_from_slice(&self.content[..self.managed_at]);
        for (index, entry) in self.managed.iter().enumerate() {
            json.extend_from_slice(if index == 0 { MANAGED_START } else { b"," });
            json.extend_from_slice(&entry.shared);
            json.extend_from_slice(&entry.own);
        }
        json.extend(self.managed.first().map(|_| b']'));
        json.extend_from_slice(&self.content[self.managed_at..]);
    }

    pub fn size(&self) -> usize {
        let managed = self.managed.iter().map(|entry| entry.shared.len() + entry.own.len() + 1).sum::<usize>();
        self.content.len() + if managed == 0 { 0 } else { MANAGED_START.len() + managed }
    }

    pub fn managed_fields(&self) -> Vec<Vec<u8>> {
        self.managed.iter().map(|entry| [&*entry.shared, &entry.own].concat()).collect()
    }
}
