//! The keys that wait for something outside their own object.

use std::collections::BTreeMap;

use berth_api::{Key, Notice};
use berth_view::Decision;

/// Each with what its last Event said, so that being woken in vain writes nothing.
#[derive(Default)]
pub struct Unsettled(BTreeMap<Key, String>);

impl Unsettled {
    /// Takes the decision for `key`. One with a notice leaves the key waiting, and one without settles it.
    pub fn note(&mut self, key: &Key, mut decision: Decision) -> Decision {
        let told = self.0.remove(key);
        self.0.extend(decision.notices.last().map(|notice| (key.clone(), notice.message.clone())));
        decision.notices.retain(|notice| Some(&notice.message) != told.as_ref());
        decision
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.0.keys().cloned()
    }
}

pub fn waiting(notice: Notice) -> Decision {
    Decision { notices: vec![notice], ..Decision::default() }
}
