//! The part of etcd's gRPC interface that berth uses. Only the numbers and paths are etcd's; other fields are skipped.

use prost::Message;

pub const RANGE: &str = "/etcdserverpb.KV/Range";
pub const TRANSACT: &str = "/etcdserverpb.KV/Txn";
pub const COMPACT: &str = "/etcdserverpb.KV/Compact";
pub const WATCH: &str = "/etcdserverpb.Watch/Watch";
pub const GRANT: &str = "/etcdserverpb.Lease/LeaseGrant";
pub const RENEW: &str = "/etcdserverpb.Lease/LeaseKeepAlive";
pub const REVOKE: &str = "/etcdserverpb.Lease/LeaseRevoke";
pub const ALARM: &str = "/etcdserverpb.Maintenance/Alarm";
pub const DEFRAGMENT: &str = "/etcdserverpb.Maintenance/Defragment";

pub const ALARM_DISARM: i32 = 2;
pub const ALARM_NO_SPACE: i32 = 1;
const TARGET_MODIFIED: i32 = 2;

#[derive(Clone, Message)]
pub struct Header {
    #[prost(int64, tag = "3")]
    pub revision: i64,
}

#[derive(Clone, Message)]
pub struct Entry {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub modified: i64,
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct Range {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub end: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub limit: i64,
    #[prost(int64, tag = "4")]
    pub revision: i64,
    #[prost(bool, tag = "8")]
    pub keys_only: bool,
}

#[derive(Clone, Message)]
pub struct Entries {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, repeated, tag = "2")]
    pub entries: Vec<Entry>,
    #[prost(bool, tag = "3")]
    pub more: bool,
}

#[derive(Clone, Message)]
pub struct Put {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub lease: i64,
}

/// Exactly one is set. A deletion has the first two fields of a `Range`.
#[derive(Clone, Message)]
pub struct Operation {
    #[prost(message, optional, tag = "1")]
    pub read: Option<Range>,
    #[prost(message, optional, tag = "2")]
    pub put: Option<Put>,
    #[prost(message, optional, tag = "3")]
    pub delete: Option<Range>,
}

#[derive(Clone, Message)]
pub struct Condition {
    #[prost(int32, tag = "2")]
    pub target: i32,
    #[prost(bytes = "vec", tag = "3")]
    pub key: Vec<u8>,
    #[prost(int64, optional, tag = "6")]
    pub modified: Option<i64>,
}

#[derive(Clone, Message)]
pub struct Transaction {
    #[prost(message, repeated, tag = "1")]
    pub conditions: Vec<Condition>,
    #[prost(message, repeated, tag = "2")]
    pub then: Vec<Operation>,
    #[prost(message, repeated, tag = "3")]
    pub otherwise: Vec<Operation>,
}

#[derive(Clone, Message)]
pub struct Outcome {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(bool, tag = "2")]
    pub succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    pub answers: Vec<Answer>,
}

#[derive(Clone, Message)]
pub struct Answer {
    #[prost(message, optional, tag = "1")]
    pub read: Option<Entries>,
}

#[derive(Clone, Message)]
pub struct Compaction {
    #[prost(int64, tag = "1")]
    pub revision: i64,
    #[prost(bool, tag = "2")]
    pub waits: bool,
}

#[derive(Clone, Message)]
pub struct WatchRequest {
    #[prost(message, required, tag = "1")]
    pub create: WatchedRange,
}

#[derive(Clone, Message)]
pub struct WatchedRange {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub end: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub start: i64,
}

#[derive(Clone, Message)]
pub struct Events {
    #[prost(bool, tag = "4")]
    pub canceled: bool,
    #[prost(int64, tag = "5")]
    pub compacted: i64,
    #[prost(message, repeated, tag = "11")]
    pub events: Vec<Event>,
}

/// The kind is an enumeration of two, which a `bool` reads as well.
#[derive(Clone, Message)]
pub struct Event {
    #[prost(bool, tag = "1")]
    pub is_deletion: bool,
    #[prost(message, required, tag = "2")]
    pub entry: Entry,
}

#[derive(Clone, Message)]
pub struct Grant {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
}

#[derive(Clone, Message)]
pub struct LeaseId {
    #[prost(int64, tag = "1")]
    pub id: i64,
}

#[derive(Clone, Message)]
pub struct Lease {
    #[prost(int64, tag = "2")]
    pub id: i64,
    #[prost(int64, tag = "3")]
    pub seconds: i64,
}

#[derive(Clone, Message)]
pub struct AlarmRequest {
    #[prost(int32, tag = "1")]
    pub action: i32,
    #[prost(uint64, tag = "2")]
    pub member: u64,
    #[prost(int32, tag = "3")]
    pub kind: i32,
}

#[derive(Clone, Message)]
pub struct Alarms {
    #[prost(message, repeated, tag = "2")]
    pub alarms: Vec<Alarm>,
}

#[derive(Clone, Message)]
pub struct Alarm {
    #[prost(uint64, tag = "1")]
    pub member: u64,
    #[prost(int32, tag = "2")]
    pub kind: i32,
}

impl Range {
    pub fn of(key: &str) -> Self {
        Self { key: key.into(), ..Self::default() }
    }

    /// `folder` ends in a slash, and `0` is the character after that.
    pub fn under(folder: &str) -> Self {
        Self { end: format!("{}0", folder.trim_end_matches('/')).into(), ..Self::of(folder) }
    }
}

impl Entries {
    /// When the key was last written, or 0 if it is absent.
    pub fn modified(&self, key: &str) -> i64 {
        self.entries.iter().find(|entry| entry.key == key.as_bytes()).map_or(0, |entry| entry.modified)
    }
}

impl Operation {
    pub fn reading(range: Range) -> Self {
        Self { read: Some(range), ..Self::default() }
    }

    pub fn putting(key: &str, value: impl Into<Vec<u8>>) -> Self {
        Self { put: Some(Put { key: key.into(), value: value.into(), lease: 0 }), ..Self::default() }
    }

    pub fn deleting(range: Range) -> Self {
        Self { delete: Some(range), ..Self::default() }
    }
}

impl Condition {
    /// Revision 0 asks that the key be absent.
    pub fn written_at(key: &str, revision: i64) -> Self {
        Self { target: TARGET_MODIFIED, key: key.into(), modified: Some(revision) }
    }
}

impl Transaction {
    pub fn new(conditions: Vec<Condition>, then: Vec<Operation>) -> Self {
        Self { conditions, then, otherwise: Vec::new() }
    }
}
