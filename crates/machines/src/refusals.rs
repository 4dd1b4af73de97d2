//! The server's refusals, as a status quotes them.

use std::collections::BTreeMap;

use berth_api::{Key, Status, Time};

const STEADY_SECONDS: i64 = 5;

/// Each refusal may name another object, and a status that was rewritten for each would retry without a pause. So one
/// stands for the rest, but only for a while, since the cause may change.
#[derive(Default)]
pub struct Refusals(BTreeMap<Key, (Status, Time)>);

impl Refusals {
    pub fn steady(&mut self, key: &Key, latest: Option<&Status>, now: Time) -> Option<Status> {
        let standing = self.0.remove(key).filter(|(_, until)| now < *until);
        let latest = latest?;
        let (refusal, until) = standing.unwrap_or_else(|| (latest.clone(), now.plus_seconds(STEADY_SECONDS)));
        self.0.insert(key.clone(), (refusal.clone(), until));
        Some(refusal)
    }

    pub fn forget(&mut self, key: &Key) {
        self.0.remove(key);
    }
}

#[test]
fn a_refusal_stands_for_a_while_and_then_gives_way_to_the_latest() {
    let mut refusals = Refusals::default();
    let quoted = [(0, Some("a")), (4, Some("b")), (5, Some("c")), (6, None), (7, Some("d"))].map(|(seconds, said)| {
        let (latest, now) =
            (said.map(|words| berth_api::Reason::Forbidden.because(words)), Time::default().plus_seconds(seconds));
        refusals.steady(&Key::node("n"), latest.as_ref(), now).map(|it| it.message).unwrap_or_default()
    });
    assert_eq!(quoted, ["a", "a", "c", "", "d"]);
}
