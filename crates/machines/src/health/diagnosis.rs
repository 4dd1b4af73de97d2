//! What is wrong with one Machine in the eyes of a health check, and when it is to be replaced.

use berth_api::{JsonExt, Key, Time, find_condition};
use berth_view::View;
use serde_json::Value;

use crate::machine::condition::NODE_LINKED;
use crate::machine::{Machine, is_paused, node_name, reason};

/// A provider that refuses every host must not be asked in a tight loop.
const REFUSED_SECONDS: i64 = 30;
/// An agent that is alive registers again within this time.
const NODE_GONE_SECONDS: i64 = 10;

pub struct Ailment {
    pub why: String,
    /// `None` if it is left alone.
    pub replace_at: Option<Time>,
}

/// `None` if it is healthy. `check` is the spec of the MachineHealthCheck.
pub fn diagnose(machine: &Machine, check: &Value, view: &View) -> Option<Ailment> {
    let Ailment { why, replace_at } = symptom(machine, check, view)?;
    let spared = |because: &str| Ailment { why: format!("{why} ({because})"), replace_at: None };
    Some(match replace_at {
        Some(_) if is_paused(&machine.value) => spared("it is paused"),
        Some(_) if machine.controller().is_none() => spared("it stays, since no set would replace it"),
        _ => Ailment { why, replace_at },
    })
}

fn symptom(machine: &Machine, check: &Value, view: &View) -> Option<Ailment> {
    let unready = |replace_at| Some(Ailment { why: machine.why_not_ready().into(), replace_at });
    let born = machine.created.end_of_second();
    if machine.is_deleting() {
        return Some(Ailment { why: "it is being deleted".into(), replace_at: None });
    }
    match machine.status()["errorReason"].text() {
        // Its replacement would be the same.
        reason::INVALID_CONFIGURATION => return unready(None),
        reason::CREATE_ERROR => return unready(Some(born.plus_seconds(REFUSED_SECONDS))),
        reason::INSTANCE_MISSING => return unready(Some(machine.created)),
        _ => {}
    }
    if !machine.has_had_node() {
        return unready(millis(&check["nodeStartupTimeout"]).filter(|it| *it > 0).map(|it| born.plus_millis(it)));
    }
    let Some(node) = view.get(&Key::node(node_name(machine))) else {
        let link = machine.condition(NODE_LINKED);
        let since = Time::of(&link["lastTransitionTime"]).filter(|_| link["reason"] == reason::NODE_GONE);
        return unready(since.map(|time| time.end_of_second().plus_seconds(NODE_GONE_SECONDS)));
    };
    let status = &node.content()["status"];
    let broken = |rule: &Value| {
        let (kind, state) = (rule["type"].text(), rule["status"].text());
        let condition = Some(find_condition(status, kind)).filter(|condition| condition["status"] == state)?;
        let since = Time::of(&condition["lastTransitionTime"]).unwrap_or(node.created);
        let why = format!("its node {} has had {kind}={state} since {since}", node.key.name);
        Some(Ailment { why, replace_at: Some(since.end_of_second().plus_millis(millis(&rule["timeout"])?)) })
    };
    check["unhealthyConditions"].items().iter().filter_map(broken).min_by_key(|ailment| ailment.replace_at)
}

/// Reads a duration such as `1h30m`, which the schema has checked.
fn millis(duration: &Value) -> Option<i64> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let text = duration.as_str()?;
    let numbers = text.split(|c| !is_numeric(c)).filter(|number| !number.is_empty());
    let scales = text.split(is_numeric).filter(|unit| !unit.is_empty()).map(|unit| match unit {
        "h" => 3.6e6,
        "m" => 6e4,
        "s" => 1e3,
        "ms" => 1.0,
        "ns" => 1e-6,
        _ => 1e-3,
    });
    let parts = numbers.zip(scales).map(|(number, scale)| Some(number.parse::<f64>().ok()? * scale));
    Some(parts.sum::<Option<f64>>()?.ceil() as i64)
}

#[test]
fn durations_are_read_in_every_unit() {
    let read = ["0", "300s", "1.5h", "2h45m", "300ms", "2µs"].map(|text| millis(&text.into()));
    assert_eq!(read, [0, 300_000, 5_400_000, 9_900_000, 300, 1].map(Some));
}
