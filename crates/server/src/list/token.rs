//! The `continue` token of a paged list.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use berth_api::{Key, Revision, Time};

/// A quiet cluster keeps its history for ever, but clients expect that a snapshot expires.
const LIFETIME: Duration = Duration::from_secs(300);

pub struct Token {
    /// The list's revision, and when its first page was taken. `None` goes on in the latest state.
    pub snapshot: Option<(Revision, Time)>,
    /// The last object that was sent. Its resource is not kept.
    pub after: Key,
    /// How many objects the snapshot has after it, if they were counted.
    pub remaining: Option<usize>,
}

impl Token {
    pub fn is_too_old(&self, now: Time) -> bool {
        self.snapshot.is_some_and(|(_, taken)| now.since(taken) > LIFETIME)
    }

    fn read(encoded: &str) -> Option<Self> {
        let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()?;
        let [revision, millis, remaining, namespace, name] = text.splitn(5, '/').collect::<Vec<_>>().try_into().ok()?;
        let snapshot = (revision.parse().ok()?, Time::from_millis(millis.parse().ok()?));
        let (after, remaining) = (Key::new("", namespace, name), remaining.parse().ok());
        Some(Self { snapshot: (snapshot.0 > 0).then_some(snapshot), after, remaining })
    }
}

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(encoded: &str) -> Result<Self, Self::Err> {
        Self::read(encoded).ok_or("it is no token that this server gave")
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (revision, taken) = self.snapshot.unwrap_or_default();
        let remaining = self.remaining.map(|count| count.to_string()).unwrap_or_default();
        let text = format!("{revision}/{}/{remaining}/{}/{}", taken.millis(), self.after.namespace, self.after.name);
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_carries_its_age() {
        let taken = Time::from_millis(1_000_000);
        let token = Token { snapshot: Some((7, taken)), after: Key::new("", "shop", "web"), remaining: Some(3) };
        let read: Token = token.to_string().parse().unwrap();
        assert_eq!((read.snapshot, &read.after, read.remaining), (token.snapshot, &token.after, Some(3)));
        assert_eq!([299, 301].map(|seconds| read.is_too_old(taken.plus_seconds(seconds))), [false, true]);
    }
}
