//! PriorityLevelConfiguration.

use berth_api::JsonExt;
use serde_json::{Value, json};

use super::{check_conditions, default_zero};
use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::table::Column;
use crate::validate::{Field, Problems};

pub fn mandatory_level(name: &str) -> Option<Value> {
    let limited = json!({"nominalConcurrencyShares": 5, "lendablePercent": 0, "limitResponse": {"type": "Reject"}});
    match name {
        "exempt" => Some(json!({"type": "Exempt", "exempt": {"nominalConcurrencyShares": 0, "lendablePercent": 0}})),
        "catch-all" => Some(json!({"type": "Limited", "limited": limited})),
        _ => None,
    }
}

pub struct PriorityLevel;

impl Strategy for PriorityLevel {
    fn default(&self, level: &mut Value) {
        for (name, shares) in [("exempt", 0), ("limited", 30)] {
            let Some(settings) = level["spec"].get_mut(name) else { continue };
            settings.or_set("nominalConcurrencyShares", shares);
            settings.or_set("lendablePercent", 0);
        }
        if let Some(queuing) = level.pointer_mut("/spec/limited/limitResponse/queuing") {
            for (field, default) in [("handSize", 8), ("queues", 64), ("queueLengthLimit", 50)] {
                default_zero(queuing, field, default);
            }
        }
    }

    fn validate(&self, level: &Field, problems: &mut Problems) {
        let (spec, name) = (level.at("spec"), level["metadata"]["name"].text());
        let (kind, exempt, limited) = (spec.at("type"), spec.at("exempt"), spec.at("limited"));
        among(&kind, &["Exempt", "Limited"], problems);
        if (name == "exempt") != (*kind == "Exempt") {
            problems.invalid(&kind, "must be Exempt if and only if the name is 'exempt'");
        }
        if *kind == "Exempt" {
            absent(&limited, "needs `type` to be Limited", problems);
            shares(&exempt, problems);
        } else if *kind == "Limited" {
            absent(&exempt, "needs `type` to be Exempt", problems);
            if problems.required(&limited) {
                shares(&limited, problems);
                limit_response(&limited.at("limitResponse"), problems);
            }
        }
        if name != "exempt" && mandatory_level(name).is_some_and(|fixed| fixed != *spec) {
            problems.invalid(&spec, format_args!("the spec of {name:?} is fixed"));
        }
    }

    fn validate_status(&self, level: &Field, _old: &Value, problems: &mut Problems) {
        check_conditions(level, problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("Type", |level, _| level["spec"]["type"].text().into()),
                Column::new("NominalConcurrencyShares", |level, _| setting(level, "nominalConcurrencyShares")),
                Column::new("Queues", |level, _| setting(level, "limitResponse/queuing/queues")),
                Column::new("HandSize", |level, _| setting(level, "limitResponse/queuing/handSize")),
                Column::new("QueueLengthLimit", |level, _| setting(level, "limitResponse/queuing/queueLengthLimit")),
                Column::AGE,
            ]
        }
    }
}

fn setting(level: &Value, path: &str) -> Value {
    level.pointer(&format!("/spec/limited/{path}")).cloned().unwrap_or("<none>".into())
}

fn shares(settings: &Field, problems: &mut Problems) {
    problems.non_negative(&settings.at("nominalConcurrencyShares"));
    problems.non_negative(&settings.at("borrowingLimitPercent"));
    problems.within(&settings.at("lendablePercent"), 0..=100);
}

fn limit_response(response: &Field, problems: &mut Problems) {
    /// A hand of queues is dealt from one hash.
    const HASH_BITS: f64 = 60.0;
    among(&response.at("type"), &["Queue", "Reject"], problems);
    let queuing = response.at("queuing");
    if response["type"] == "Reject" {
        absent(&queuing, "needs `type` to be Queue", problems);
    } else if response["type"] == "Queue" && problems.required(&queuing) {
        let (queues, hand) = (queuing["queues"].int(), queuing.at("handSize"));
        problems.within(&queuing.at("queueLengthLimit"), 1..=i64::MAX);
        problems.within(&queuing.at("queues"), 1..=10_000_000);
        problems.within(&hand, 1..=queues);
        if ((queues as f64).log2() * hand.int() as f64).ceil() > HASH_BITS {
            problems.invalid(&hand, "is too large for this many queues");
        }
    }
}
