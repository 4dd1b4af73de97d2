//! A backend that keeps nothing beyond the `State`.

use std::sync::Arc;

use async_trait::async_trait;
use berth_api::Object;
use parking_lot::Mutex;

use crate::{Backend, Commit, Error, State};

pub struct Memory(Mutex<Arc<State>>);

impl Memory {
    pub fn new(state: Arc<State>) -> Self {
        Self(Mutex::new(state))
    }
}

#[async_trait]
impl Backend for Memory {
    async fn commit(&self, commit: Commit) -> Result<Arc<Object>, Error> {
        let state = self.0.lock();
        if state.get(commit.draft.key()).map(|current| current.revision) != commit.expected {
            return Err(Error::Conflict);
        }
        let object = Arc::new(commit.draft.at(state.revision() + 1));
        state.publish([(object.clone(), commit.remove)]);
        Ok(object)
    }
}
