//! How fast an autoscaler follows its metrics: stabilisation windows, rate policies and bounds.

use berth_api::{JsonExt, Time};
use serde_json::Value;

use super::{ABLE, Round};

const DEFAULT_DOWN_WINDOW_SECONDS: i64 = 300;
/// The longest window or period that validation allows.
const LONGEST_MEMORY_SECONDS: i64 = 3600;
const LIMITED: &str = "ScalingLimited";

/// After a restart it starts from the present size, so nothing shrinks before a whole window has passed.
#[derive(Default)]
pub struct Memory {
    proposals: Vec<(Time, i64)>,
    changes: Vec<Change>,
}

struct Change {
    at: Time,
    from: i64,
    to: i64,
}

impl Memory {
    pub fn begin(&mut self, size: i64, now: Time) {
        let oldest = now.plus_seconds(-LONGEST_MEMORY_SECONDS);
        self.proposals.retain(|(at, _)| *at >= oldest);
        self.changes.retain(|change| change.at >= oldest);
        // Its write failed.
        self.changes.pop_if(|last| last.from == size);
        if self.proposals.is_empty() {
            self.proposals.push((now, size));
        }
    }

    pub fn note_change(&mut self, from: i64, to: i64, at: Time) {
        self.changes.push(Change { at, from, to });
    }

    fn proposed_within(&self, seconds: i64, now: Time) -> impl Iterator<Item = i64> {
        self.proposals.iter().filter(move |(at, _)| at.plus_seconds(seconds) > now).map(|(_, size)| *size)
    }

    /// The furthest that the policies of one direction allow. `sign` is 1 for up and -1 for down.
    fn reach(&self, rules: &Value, sign: i64, size: i64, now: Time) -> i64 {
        let distance = |policy: &Value| {
            let recent = self.changes.iter().filter(|it| it.at.plus_seconds(policy["periodSeconds"].int()) > now);
            let (start, value) = (size - recent.map(|it| it.to - it.from).sum::<i64>(), policy["value"].int());
            let step =
                if policy["type"] == "Pods" { value } else { start.saturating_mul(value).saturating_add(99) / 100 };
            (start - size) * sign + step
        };
        let distances = rules["policies"].items().iter().map(distance);
        let allowed = match rules["selectPolicy"].text() {
            "Disabled" => None,
            "Min" => distances.min(),
            _ => distances.max(),
        };
        size + sign * allowed.unwrap_or(0).max(0)
    }
}

impl Round<'_> {
    pub(super) fn pace(&mut self, memory: &mut Memory, size: i64, proposed: i64) -> i64 {
        let steady = self.stabilise(memory, size, proposed);
        let (least, most) = (self.spec["minReplicas"].int(), self.spec["maxReplicas"].int());
        let (lowest, highest) = match &self.spec["behavior"] {
            Value::Null => (0, (2 * size).max(4)),
            it => (memory.reach(&it["scaleDown"], -1, size, self.now), memory.reach(&it["scaleUp"], 1, size, self.now)),
        };
        let (desired, reason, words) = if steady > highest && highest < most {
            (highest, "ScaleUpLimit", "is increasing faster than the maximum scale rate")
        } else if steady > most {
            (most, "TooManyReplicas", "is more than the maximum replica count")
        } else if steady < lowest && lowest > least {
            (lowest, "ScaleDownLimit", "is decreasing faster than the maximum scale rate")
        } else if steady < least {
            (least, "TooFewReplicas", "is less than the minimum replica count")
        } else {
            (steady, "DesiredWithinRange", "is within the acceptable range")
        };
        self.set(LIMITED, desired != steady, reason, &format!("the desired replica count {words}"));
        desired
    }

    /// Moves only as far as every proposal of the window agrees.
    fn stabilise(&mut self, memory: &mut Memory, size: i64, proposed: i64) -> i64 {
        let within = |direction: &str, default| {
            let seconds = self.spec["behavior"][direction]["stabilizationWindowSeconds"].as_i64();
            memory.proposed_within(seconds.unwrap_or(default), self.now)
        };
        let floor = within("scaleUp", 0).fold(proposed, i64::min);
        let steady = size.clamp(floor, within("scaleDown", DEFAULT_DOWN_WINDOW_SECONDS).fold(proposed, i64::max));
        memory.proposals.push((self.now, proposed));
        let (reason, message) = match steady.cmp(&proposed) {
            std::cmp::Ordering::Less => ("ScaleUpStabilized", "recent recommendations were lower than the current one"),
            std::cmp::Ordering::Equal => ("ReadyForNewScale", "recommended size matches current size"),
            std::cmp::Ordering::Greater => {
                ("ScaleDownStabilized", "recent recommendations were higher than the current one")
            }
        };
        self.set(ABLE, true, reason, message);
        steady
    }
}
