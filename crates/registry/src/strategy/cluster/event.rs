//! Event, in both of its groups. It is stored in the core group's form.

use berth_api::{JsonExt, Time, check_label_key, check_subdomain};
use serde_json::Value;

use super::checks::{Syntax, check_path_segment, frozen, is_new};
use crate::strategy::Strategy;
use crate::table::{Column, age};
use crate::validate::{Field, Problems};

/// The core group's name for a field, and that of `events.k8s.io`.
const RENAMED: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
    ("count", "deprecatedCount"),
];

pub fn convert(event: &mut Value, to_core: bool) {
    for (core, new) in RENAMED {
        let (from, to) = if to_core { (new, core) } else { (core, new) };
        let value = event.unset(from);
        event.set(to, value);
    }
}

/// A field by its name in the core group, whichever form `event` has.
fn field<'a>(event: &'a Value, core_name: &str) -> &'a Value {
    let renamed = RENAMED.iter().find(|(core, _)| *core == core_name).and_then(|(_, new)| event.get(new));
    renamed.unwrap_or(&event[core_name])
}

/// Kubernetes reports problems by the core group's names in both groups.
fn as_core(event: &Value) -> Value {
    let mut event = event.clone();
    convert(&mut event, true);
    event
}

/// An Event of the core group, which accepts nearly anything.
pub struct Event;

impl Strategy for Event {
    fn check_name(&self, name: &str) -> Syntax {
        check_path_segment(name)
    }

    fn validate(&self, event: &Field, problems: &mut Problems) {
        let (about, namespace) = (event.at("involvedObject.namespace"), event["metadata"]["namespace"].text());
        let is_timed = !event["eventTime"].is_null();
        let fits = match about.text() {
            "" => namespace == "default" || (is_timed && namespace == "kube-system"),
            other => is_timed || other == namespace,
        };
        if !fits {
            problems.invalid_value(&about, &about.text().into(), "does not match event.namespace");
        }
        if !is_timed {
            return;
        }
        problems.required_text(&event.at("reportingComponent"), check_label_key);
        for (name, limit) in [("reportingInstance", 128), ("action", 128), ("reason", 128), ("message", 1024)] {
            let text = event.at(name);
            if (name == "message" || problems.required(&text)) && text.text().len() > limit {
                problems.invalid(&text, format_args!("can have at most {limit} characters"));
            }
        }
    }

    fn creates_on_update(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        COLUMNS
    }
}

/// An Event of `events.k8s.io`, in which only the series can change.
pub struct StrictEvent;

impl Strategy for StrictEvent {
    fn check_name(&self, name: &str) -> Syntax {
        check_subdomain(name)
    }

    fn validate(&self, event: &Field, problems: &mut Problems) {
        let event = as_core(event);
        let event = Field::root(&event);
        Event.validate(&event, problems);
        // One that exists may have come through the core group.
        if !is_new(&event) {
            return;
        }
        check_series(&event, problems);
        problems.required(&event.at("eventTime"));
        if !["Normal", "Warning"].contains(&event["type"].text()) {
            problems.invalid(&event.at("type"), "must be Normal or Warning");
        }
        let outdated =
            ["firstTimestamp", "lastTimestamp", "count", "source"].into_iter().filter_map(|it| event.present(it));
        for field in outdated.filter(|field| field.as_object().is_none_or(|fields| !fields.is_empty())) {
            problems.invalid(&field, "needs to be unset");
        }
    }

    fn validate_update(&self, event: &Field, old: &Value, problems: &mut Problems) {
        if event["series"] != old["series"] {
            check_series(event, problems);
        }
        let unrenamed = ["reason", "type", "eventTime", "action", "related", "reportingInstance"];
        frozen(event, old, &unrenamed, problems);
        for (core, new) in RENAMED {
            let path = if core == "reportingComponent" { new } else { core };
            problems.immutable(&Field { value: &event[new], path: path.into() }, &old[new]);
        }
    }

    fn creates_on_update(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        COLUMNS
    }
}

fn check_series(event: &Field, problems: &mut Problems) {
    if let Some(series) = event.present("series") {
        if series["count"].int() < 2 {
            problems.invalid(&series.at("count"), "must be at least 2");
        }
        problems.required(&series.at("lastObservedTime"));
    }
}

const COLUMNS: &[Column] = &[
    Column::new("Last Seen", |event, now| {
        let (last, first) = (field(event, "lastTimestamp"), field(event, "firstTimestamp"));
        seen(&[&event["series"]["lastObservedTime"], last, first, &event["eventTime"]], now)
    }),
    Column::new("Type", |event, _| event["type"].text().into()),
    Column::new("Reason", |event, _| event["reason"].text().into()),
    Column::new("Object", |event, _| {
        let about = field(event, "involvedObject");
        format!("{}/{}", about["kind"].text().to_lowercase(), about["name"].text()).trim_end_matches('/').into()
    }),
    Column::wide("Subobject", |event, _| field(event, "involvedObject")["fieldPath"].text().into()),
    Column::wide("Source", |event, _| {
        let source = field(event, "source");
        let component = source["component"].as_str().unwrap_or(field(event, "reportingComponent").text());
        match source["host"].as_str().unwrap_or(event["reportingInstance"].text()) {
            "" => component.into(),
            instance => format!("{component}, {instance}").into(),
        }
    }),
    Column::new("Message", |event, _| field(event, "message").text().trim().into()),
    Column::wide("First Seen", |event, now| seen(&[field(event, "firstTimestamp"), &event["eventTime"]], now)),
    Column::wide("Count", |event, _| {
        event["series"]["count"].as_i64().unwrap_or(field(event, "count").int().max(1)).into()
    })
    .declared_as("string"),
    Column::wide("Name", |event, _| event["metadata"]["name"].text().into()),
];

fn seen(times: &[&Value], now: Time) -> Value {
    age(times.iter().find(|time| !time.is_null()).unwrap_or(&&Value::Null), now).into()
}
