//! Event.

use berth_api::{JsonExt, Time};
use serde_json::Value;

use crate::strategy::Strategy;
use crate::table::{Column, age};
use crate::validate::{Field, Problems};

pub struct Event;

impl Strategy for Event {
    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        if name == "." || name == ".." || name.contains(['/', '%']) {
            Err("must be usable as one part of a path")
        } else {
            Ok(())
        }
    }

    fn validate(&self, event: &Field, problems: &mut Problems) {
        let about = event.present("involvedObject.namespace");
        if let Some(namespace) = about.filter(|namespace| **namespace != event["metadata"]["namespace"]) {
            problems.invalid(&namespace, "does not match event.namespace");
        }
    }

    fn creates_on_update(&self) -> bool {
        true
    }

    fn columns(&self) -> &'static [Column] {
        const {
            &[
                Column::new("Last Seen", |event, now| {
                    seen([&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]], now)
                }),
                Column::new("Type", |event, _| event["type"].text().into()),
                Column::new("Reason", |event, _| event["reason"].text().into()),
                Column::new("Object", |event, _| {
                    let about = &event["involvedObject"];
                    format!("{}/{}", about["kind"].text().to_lowercase(), about["name"].text()).into()
                }),
                Column::wide("Subobject", |event, _| event["involvedObject"]["fieldPath"].text().into()),
                Column::wide("Source", |event, _| {
                    event["source"]["component"].as_str().unwrap_or(event["reportingComponent"].text()).into()
                }),
                Column::new("Message", |event, _| event["message"].text().trim().into()),
                Column::wide("First Seen", |event, now| seen([&event["firstTimestamp"], &event["eventTime"]], now)),
                Column::wide("Count", |event, _| {
                    event["series"]["count"].int().max(event["count"].int()).max(1).into()
                }),
                Column::wide("Name", |event, _| event["metadata"]["name"].text().into()),
            ]
        }
    }
}

fn seen<const N: usize>(times: [&Value; N], now: Time) -> Value {
    age(times.into_iter().find(|time| !time.is_null()).unwrap_or(&Value::Null), now).into()
}
