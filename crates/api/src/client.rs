//! The interfaces through which nodes and the driver reach a cluster and a clock.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::BoxStream;

use crate::{Key, Object, Query, Revision, Status, Time, Write, Written};

#[async_trait]
pub trait Client: Send + Sync {
    async fn get(&self, key: &Key) -> Result<Option<Arc<Object>>, Status>;

    async fn write(&self, write: Write) -> Result<Written, Status>;

    /// A revision that includes every write made so far, also one whose outcome is unknown.
    async fn revision(&self) -> Result<Revision, Status>;

    /// Follows the matching objects for ever. It starts with a `Reset`, and sends another whenever it lost track.
    fn follow(&self, query: Query) -> BoxStream<'static, Update>;
}

pub enum Update {
    Reset(Vec<Arc<Object>>),
    Put(Arc<Object>),
    Removed(Arc<Object>),
}

/// Tells the time to code that does I/O, so that it can run on a virtual clock too.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Time + Send + Sync>);

impl Clock {
    pub fn new(read: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        Self(Arc::new(read))
    }

    #[expect(clippy::disallowed_methods, reason = "the one reading of the real clock")]
    pub fn real() -> Self {
        Self::new(|| Time::from_millis(jiff::Timestamp::now().as_millisecond()))
    }

    pub fn now(&self) -> Time {
        (self.0)()
    }
}
