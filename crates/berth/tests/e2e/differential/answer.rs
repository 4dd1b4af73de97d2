//! What a server said, and how two answers differ.

use std::collections::BTreeSet;

use berth_api::{Clock, JsonExt, Time};
use serde_json::{Value, json};
use ureq::http::Response;

pub struct Answer {
    pub code: u16,
    pub body: Value,
    warnings: Vec<String>,
}

impl Answer {
    pub fn read(mut response: Response<ureq::Body>) -> Self {
        let text = response.body_mut().with_config().limit(u64::MAX).read_to_string().unwrap();
        let unquote = |header: &[u8]| String::from_utf8_lossy(header).replace("299 - \"", "").replace(['\\', '"'], "");
        Self {
            code: response.status().as_u16(),
            body: serde_json::from_str(&text).unwrap_or(text.into()),
            warnings: response.headers().get_all("Warning").iter().map(|header| unquote(header.as_bytes())).collect(),
        }
    }

    pub fn cut_off(why: String) -> Self {
        Self { code: 500, body: json!({"message": why}), warnings: Vec::new() }
    }

    pub fn is_success(&self) -> bool {
        self.code < 300
    }

    /// One line for each way in which `berth` differs from this answer.
    pub fn differences(&self, berth: &Self, ignored: &[String]) -> Vec<String> {
        let mut lines = Vec::new();
        if self.code == berth.code {
            compare("", &self.essence(), &berth.essence(), ignored, &mut lines);
        } else {
            lines.push(format!("code: kubernetes {}, berth {}", self.code, berth.code));
        }
        for warning in self.warnings.iter().filter(|_| self.is_success() && berth.is_success()) {
            let subject = warning.split([':', ';']).next().unwrap().to_lowercase();
            if !berth.warnings.iter().any(|other| other.to_lowercase().starts_with(&subject)) {
                lines.push(format!("berth does not warn: {warning}"));
            }
        }
        for (server, answer) in [("kubernetes", self), ("berth", berth)] {
            if !lines.is_empty() && !answer.is_success() {
                lines.push(format!("{server} says: {:.500}", answer.body["message"].text()));
            }
        }
        lines
    }

    fn essence(&self) -> Value {
        let body = &self.body;
        match body["kind"].text() {
            "Status" => {
                let fields = body["details"]["causes"].items().iter().map(|cause| cause["field"].text());
                let fields: BTreeSet<_> = fields.collect();
                json!({"reason": body["reason"], "causes": fields.into_iter().map(|field| (field, true)).collect::<Value>()})
            }
            "Table" => table(body),
            _ => {
                let mut object = body.clone();
                mask(&mut object, Clock::real().now());
                object
            }
        }
    }
}

fn table(table: &Value) -> Value {
    let columns = table["columnDefinitions"].items();
    let row = |row: &Value| -> Value {
        let cells = columns.iter().map(|column| column["name"].text()).zip(row["cells"].items().iter().cloned());
        cells.filter(|(name, _)| !matches!(*name, "Age" | "Created At")).collect()
    };
    let heading = |column: &Value| format!("{} {}", column["name"].text(), column["priority"]);
    json!({"columns": columns.iter().map(heading).collect::<Value>(), "rows": table["rows"].items().iter().map(row).collect::<Value>()})
}

/// Hides what two correct servers choose differently.
fn mask(value: &mut Value, now: Time) {
    let is_recent = Time::of(value).is_some_and(|time| now.since(time).max(time.since(now)).as_secs() < 3600);
    match value {
        Value::String(text) if is_recent => *text = "NOW".into(),
        Value::String(text) if text.len() == 36 && text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) => {
            *text = "UID".into();
        }
        Value::String(text) if text.starts_with("kube-api-access-") => *text = "kube-api-access".into(),
        // JSON in an annotation may order its keys otherwise.
        Value::String(text) if text.starts_with("[{") => *value = serde_json::from_str(text).unwrap_or(json!(text)),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, now)),
        Value::Object(entries) => {
            entries.remove("resourceVersion");
            if entries.contains_key("generateName") {
                entries.remove("name");
            }
            // They are ordered by time, so a second that ends between two writes changes the order.
            if let Some(Value::Array(managers)) = entries.get_mut("managedFields") {
                managers.sort_by_key(|entry| ["manager", "operation", "subresource"].map(|key| entry[key].to_string()));
            }
            entries.values_mut().for_each(|entry| mask(entry, now));
        }
        _ => {}
    }
}

fn compare(path: &str, kubernetes: &Value, berth: &Value, ignored: &[String], lines: &mut Vec<String>) {
    let matches = |pattern: &String| {
        pattern.split('.').count() == path.split('.').count()
            && pattern.split('.').zip(path.split('.')).all(|(wanted, part)| wanted == "*" || wanted == part)
    };
    if kubernetes == berth || ignored.iter().any(matches) {
        return;
    }
    let below = |part: &str| if path.is_empty() { part.into() } else { format!("{path}.{part}") };
    match (kubernetes, berth) {
        (Value::Object(left), Value::Object(right)) => {
            for key in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
                compare(&below(key), &kubernetes[key], &berth[key], ignored, lines);
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            for (index, (left, right)) in left.iter().zip(right).enumerate() {
                compare(&below(&index.to_string()), left, right, ignored, lines);
            }
        }
        _ => {
            lines.push(format!("{path}: kubernetes {:.400}, berth {:.400}", kubernetes.to_string(), berth.to_string()))
        }
    }
}
