//! Checks that the history of one object is linearizable, and that a watch of it is whole.
//!
//! Every write is a compare-and-swap with a value of its own, and names the value that it replaces. So the writes that
//! took effect must form one chain, and nothing has to be searched: it is enough that the chain agrees with the clock.

use std::collections::{BTreeMap, BTreeSet};

/// The value that the object starts with.
pub const FIRST: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// The object did not have the old value.
    Conflict,
    /// The server said that it stored nothing.
    Refused,
    /// It may take effect at any later time, or never.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub enum Act {
    Read(u64),
    Swap { old: u64, new: u64, outcome: Outcome },
}

/// `began` and `ended` are readings of one counter.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub began: u64,
    pub ended: u64,
    pub act: Act,
}

/// Returns the values that the object has had, in order. The history must end with a read, after all writes.
pub fn linearize(calls: &[Call]) -> Result<Vec<u64>, String> {
    let chain = chain(calls)?;
    let places: BTreeMap<_, _> = chain.iter().zip(0_usize..).map(|(value, place)| (*value, place)).collect();
    // For each value, the earliest and latest moment at which it can have been written.
    let mut windows = vec![(0, u64::MAX); chain.len() + 2];
    windows[chain.len()].0 = u64::MAX;
    let place = |value| places.get(&value).copied();
    for Call { began, ended, act } in calls.iter().copied() {
        let mut narrow =
            |place: usize, from: u64, to: u64| windows[place] = (windows[place].0.max(from), windows[place].1.min(to));
        match act {
            Act::Read(value) => {
                let place = place(value).ok_or(format!("{value} was read, but is not in the chain"))?;
                narrow(place, 0, ended);
                narrow(place + 1, began, u64::MAX);
            }
            Act::Swap { new, outcome, .. } if places.contains_key(&new) => {
                narrow(places[&new], began, if outcome == Outcome::Done { ended } else { u64::MAX });
            }
            Act::Swap { outcome: Outcome::Done, new, .. } => {
                return Err(format!("{new} was acknowledged, and is lost"));
            }
            // Its caller had read the old value, so the next one must have been there.
            Act::Swap { outcome: Outcome::Conflict, old, .. } => {
                narrow(place(old).map_or(0, |place| place + 1), 0, ended)
            }
            Act::Swap { .. } => {}
        }
    }
    let mut earliest = 0;
    for (place, (from, to)) in windows.into_iter().enumerate() {
        earliest = earliest.max(from);
        if earliest > to {
            return Err(format!(
                "change {place}, to {:?}, came after {earliest} and yet before {to}",
                chain.get(place)
            ));
        }
    }
    Ok(chain)
}

/// Works back from the last read.
fn chain(calls: &[Call]) -> Result<Vec<u64>, String> {
    let sources = calls.iter().filter_map(|call| match call.act {
        Act::Swap { old, new, outcome: Outcome::Done | Outcome::Unknown } => Some((new, old)),
        _ => None,
    });
    let mut sources: BTreeMap<_, _> = sources.collect();
    let Some(Act::Read(mut value)) = calls.last().map(|call| call.act) else { return Err("no read ends it".into()) };
    let mut chain = vec![value];
    while value != FIRST {
        value = sources.remove(&value).ok_or(format!("{value} was stored, though no write of it can have been"))?;
        chain.push(value);
    }
    chain.reverse();
    Ok(chain)
}

/// `seen` has the value of each event after the first value.
pub fn check_watch(chain: &[u64], seen: &[u64]) -> Result<(), String> {
    match (0..chain.len().max(seen.len() + 1) - 1).find(|index| chain.get(index + 1) != seen.get(*index)) {
        Some(index) => Err(format!("event {index} is {:?}, not {:?}", seen.get(index), chain.get(index + 1))),
        None => Ok(()),
    }
}

mod tests {
    use super::Outcome::*;
    use super::*;

    fn read(began: u64, ended: u64, value: u64) -> Call {
        Call { began, ended, act: Act::Read(value) }
    }

    fn swap(began: u64, ended: u64, old: u64, new: u64, outcome: Outcome) -> Call {
        Call { began, ended, act: Act::Swap { old, new, outcome } }
    }

    #[test]
    fn each_kind_of_bad_history_is_rejected() {
        let bad = [
            ("a stale read", vec![swap(1, 2, 0, 1, Done), read(3, 4, 0), read(5, 6, 1)]),
            ("a read that goes back", vec![swap(1, 9, 0, 1, Done), read(2, 3, 1), read(4, 5, 0), read(10, 11, 1)]),
            ("a read from the future", vec![read(1, 2, 1), swap(3, 4, 0, 1, Done), read(5, 6, 1)]),
            ("a lost write", vec![swap(1, 2, 0, 1, Done), read(3, 4, 0)]),
            ("two winners", vec![swap(1, 3, 0, 1, Done), swap(2, 4, 0, 2, Done), read(5, 6, 2)]),
            ("a refused write that landed", vec![swap(1, 2, 0, 1, Refused), read(3, 4, 1)]),
            ("a conflict with nothing", vec![swap(1, 2, 0, 1, Conflict), read(3, 4, 0)]),
            ("a conflict with a later write", vec![swap(1, 2, 0, 1, Conflict), swap(3, 4, 0, 2, Done), read(5, 6, 2)]),
            ("a write that came and went", vec![swap(1, 2, 0, 1, Unknown), read(3, 4, 1), read(5, 6, 0)]),
        ];
        for (what, history) in bad {
            assert!(linearize(&history).is_err(), "{what} passed");
        }
        for seen in [&[1, 3][..], &[1, 2, 2, 3], &[2, 1, 3], &[1, 2], &[1, 2, 3, 3]] {
            assert!(check_watch(&[0, 1, 2, 3], seen).is_err(), "{seen:?} passed");
        }
        assert_eq!(check_watch(&[0, 1, 2, 3], &[1, 2, 3]), Ok(()));
    }

    /// The definition itself: some order of the calls, which the clock allows, makes sense on one register.
    fn has_an_order(calls: &[Call], placed: &BTreeSet<usize>, value: u64) -> bool {
        let open: Vec<_> = calls.iter().enumerate().filter(|(index, _)| !placed.contains(index)).collect();
        let is_optional = |call: &Call| matches!(call.act, Act::Swap { outcome: Unknown | Refused, .. });
        let Some(due) = open.iter().filter(|(_, call)| !is_optional(call)).map(|(_, call)| call.ended).min() else {
            return true;
        };
        open.iter().filter(|(_, call)| call.began < due).any(|(index, call)| {
            let next = match call.act {
                Act::Read(read) if read == value => value,
                Act::Swap { old, new, outcome: Done | Unknown } if old == value => new,
                Act::Swap { old, outcome: Conflict, .. } if old != value => value,
                _ => return false,
            };
            has_an_order(calls, &placed.iter().chain([index]).copied().collect(), next)
        })
    }

    #[test]
    fn it_agrees_with_trying_every_order() {
        let (mut rng, mut good) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..10_000 {
            let mut moments: Vec<u64> = (1..=12).collect();
            rng.shuffle(&mut moments);
            let mut history = Vec::new();
            // As the real clients do, each reads and then swaps what it has read.
            for (new, moments) in (1..).zip(moments.chunks_mut(4)) {
                moments.sort_unstable();
                let (old, outcome) = (rng.u64(..new), rng.choice([Done, Conflict, Refused, Unknown, Unknown]).unwrap());
                history.extend([read(moments[0], moments[1], old), swap(moments[2], moments[3], old, new, outcome)]);
            }
            history.push(read(13, 14, rng.u64(..4)));
            let expected = has_an_order(&history, &BTreeSet::new(), FIRST);
            assert_eq!(linearize(&history).is_ok(), expected, "{history:?}");
            good += usize::from(expected);
        }
        assert!((100..9000).contains(&good), "{good} of the histories were good");
    }
}
