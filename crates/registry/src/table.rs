//! The `Table` form of objects, which is what `kubectl get` prints.

use std::sync::Arc;

use berth_api::{JsonExt, Kind, Object, Time};
use serde_json::{Value, json};

use crate::{Registry, custom, strategy};

pub struct Column {
    name: &'static str,
    wide: bool,
    /// `None` is the type of its cells.
    declared: Option<&'static str>,
    cell: fn(&Value, Time) -> Value,
}

/// How much of each object goes beside its row.
#[derive(Clone, Copy)]
pub enum Include {
    Nothing,
    Metadata,
    Object,
}

impl Column {
    pub const NAME: Self = Self::new("Name", |object, _| object["metadata"]["name"].clone());
    pub const AGE: Self = Self::new("Age", |object, now| age(&object["metadata"]["creationTimestamp"], now).into());

    pub const fn new(name: &'static str, cell: fn(&Value, Time) -> Value) -> Self {
        Self { name, wide: false, declared: None, cell }
    }

    /// Shown only with `-o wide`.
    pub const fn wide(name: &'static str, cell: fn(&Value, Time) -> Value) -> Self {
        Self { name, wide: true, declared: None, cell }
    }

    /// Kubernetes declares some columns as another type than their cells have.
    pub const fn declared_as(self, declared: &'static str) -> Self {
        Self { declared: Some(declared), ..self }
    }

    fn definition(&self, now: Time) -> Value {
        let of_cells = match (self.cell)(&Value::Null, now) {
            Value::Number(_) => "integer",
            Value::Bool(_) => "boolean",
            _ => "string",
        };
        json!({
            "name": self.name,
            "type": self.declared.unwrap_or(of_cells),
            "format": if self.name == "Name" { "name" } else { "" },
            "description": "",
            "priority": u8::from(self.wide),
        })
    }
}

/// `objects` are already as `kind` presents them.
pub fn table(
    registry: &Registry,
    kind: &Arc<Kind>,
    objects: &[Arc<Object>],
    metadata: Value,
    include: Include,
) -> Vec<u8> {
    let (strategy, now) = (strategy::of(registry, kind), registry.clock.now());
    let (columns, printers) = (strategy.columns(), custom::printers(kind));
    let definitions = columns.iter().map(|column| column.definition(now));
    let definitions: Value = definitions.chain(printers.iter().map(|printer| printer.definition.clone())).collect();
    let row = |object: &Arc<Object>| {
        let mut object = object.value();
        let cells = columns.iter().map(|column| (column.cell)(&object, now));
        let cells: Value = cells.chain(printers.iter().map(|printer| printer.cell(&object, now))).collect();
        let included = match include {
            Include::Nothing => Value::Null,
            Include::Object => object,
            Include::Metadata => {
                json!({"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": object.unset("metadata")})
            }
        };
        format!(r#"{{"cells":{cells},"object":{included}}}"#)
    };
    // Row by row, so that a long list is never a tree in memory.
    let rows = objects.iter().map(row).collect::<Vec<_>>().join(",");
    let head = format!(r#""kind":"Table","apiVersion":"meta.k8s.io/v1","metadata":{metadata}"#);
    format!(r#"{{{head},"columnDefinitions":{definitions},"rows":[{rows}]}}"#).into_bytes()
}

pub fn text_or(value: &Value, fallback: &str) -> Value {
    value.as_str().filter(|text| !text.is_empty()).unwrap_or(fallback).into()
}

pub fn joined(items: &Value, field: &str) -> Value {
    items.items().iter().map(|item| item[field].text()).collect::<Vec<_>>().join(",").into()
}

/// Two or three significant figures, as kubectl users are used to.
pub fn age(since: &Value, now: Time) -> String {
    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    const YEAR: u64 = 365 * DAY;
    let Some(seconds) = Time::of(since).map(|since| now.since(since).as_secs()) else { return "<unknown>".into() };
    let units = [(1, 's'), (MINUTE, 'm'), (HOUR, 'h'), (DAY, 'd'), (YEAR, 'y')];
    // For each unit: up to where it shows the next smaller one too, and up to where it is used at all.
    let reach =
        [(0, 2 * MINUTE), (10 * MINUTE, 3 * HOUR), (8 * HOUR, 2 * DAY), (8 * DAY, 2 * YEAR), (8 * YEAR, u64::MAX)];
    let index = reach.iter().position(|(_, end)| seconds < *end).unwrap_or(0);
    let ((unit, symbol), (smaller, smaller_symbol)) = (units[index], units[index.saturating_sub(1)]);
    match seconds % unit / smaller {
        rest if rest > 0 && seconds < reach[index].0 => format!("{}{symbol}{rest}{smaller_symbol}", seconds / unit),
        _ => format!("{}{symbol}", seconds / unit),
    }
}
