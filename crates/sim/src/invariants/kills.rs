//! No container is signalled unless its pod is ending, and none is killed before its grace period is over.

use std::collections::BTreeMap;

use berth_api::{JsonExt, Time};
use berth_lifecycle::Signal;
use serde_json::Value;
use smol_str::SmolStr;

use super::{is_deleting, is_finished};
use crate::{Verdict, ensure};

/// From when each ending pod may be killed, by UID.
#[derive(Default)]
pub struct Kills(BTreeMap<SmolStr, Time>);

impl Kills {
    /// `pod` is `None` once it is removed.
    pub(super) fn observe(&mut self, uid: &SmolStr, pod: Option<&Value>, now: Time) {
        let grace = match pod {
            Some(pod) if is_deleting(pod) => pod["metadata"]["deletionGracePeriodSeconds"].int(),
            Some(pod) if is_finished(pod) => pod["spec"]["terminationGracePeriodSeconds"].int(),
            Some(_) => return,
            None => 0,
        };
        let end = now.plus_seconds(grace);
        self.0.entry(uid.clone()).and_modify(|earlier| *earlier = end.min(*earlier)).or_insert(end);
    }

    pub fn check(&self, uid: &str, signal: Signal, now: Time) -> Verdict {
        let end = self.0.get(uid).ok_or_else(|| format!("early kill: nothing asked pod {uid} to stop"))?;
        ensure(signal == Signal::Stop || now >= *end, || {
            format!("early kill: pod {uid} had {:?} of its grace period left", end.since(now))
        })
    }
}
