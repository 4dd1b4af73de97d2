//! What a drain prints: a line on standard error whenever a pod's state changes, and the result on standard output.

use berth_api::{JsonExt, Key};
use berth_drain::{Departure, Hold, Options, Outcome, Report};
use serde_json::{Value, json};

use crate::output::{note, say};

#[derive(Clone, Copy)]
pub enum Ending {
    Reached(Outcome),
    Interrupted { signal: i32 },
    Previewed { lacks_consent: bool },
}

pub struct Screen {
    as_json: bool,
    nodes: Vec<String>,
    shown: Report,
}

impl Screen {
    pub fn new(options: &Options, as_json: bool) -> Self {
        Self { as_json, nodes: options.nodes.iter().map(ToString::to_string).collect(), shown: Report::default() }
    }

    pub fn begin(&self) {
        note(format_args!("Draining {}", self.nodes.join(", ")));
    }

    pub fn update(&mut self, report: &Report) {
        for (pod, why) in report.left.iter().filter(|(pod, _)| !self.shown.left.contains_key(pod)) {
            note(format_args!("  {} stays: {why}", name_of(pod)));
        }
        for departure in report.gone.iter().skip(self.shown.gone.len()) {
            let (name, count) = (name_of(&departure.pod), report.waiting.len());
            note(format_args!("  {name} {} ({count} to go)", killing(departure).as_deref().unwrap_or("is gone")));
        }
        for (pod, hold) in report.waiting.iter().filter(|(pod, hold)| self.shown.waiting.get(pod) != Some(hold)) {
            if !matches!(hold, Hold::NotStarted | Hold::Evicting) {
                note(format_args!("  {} {hold}", name_of(pod)));
            }
        }
        self.shown.clone_from(report);
    }

    pub fn finish(&self, report: &Report, ending: Ending) {
        if self.as_json {
            return say(format_args!("{:#}", self.document(report, ending)));
        }
        let (nodes, gone, waiting) = (self.nodes.join(", "), report.gone.len(), report.waiting.len());
        let verdict = match ending {
            Ending::Reached(Outcome::Drained) => "is done",
            Ending::Reached(Outcome::Blocked) => "is blocked",
            Ending::Reached(Outcome::TimedOut) => "is still blocked at its timeout",
            Ending::Interrupted { .. } => "was interrupted",
            Ending::Previewed { .. } => "is a dry run",
        };
        say(format_args!("The drain of {nodes} {verdict}. Pods gone: {gone}. Pods still to go: {waiting}."));
        for departure in &report.gone {
            killing(departure).inspect(|how| say(format_args!("  {} {how}", name_of(&departure.pod))));
        }
        report.waiting.iter().for_each(|(pod, hold)| say(format_args!("  {} {hold}", name_of(pod))));
    }

    fn document(&self, report: &Report, ending: Ending) -> Value {
        let entry = |pod: &Key, mut fields: Value| {
            fields.set("namespace", pod.namespace.as_str());
            fields.set("name", pod.name.as_str());
            fields
        };
        let gone = report.gone.iter().map(|it| entry(&it.pod, json!({"killedContainers": it.killed})));
        let left = report.left.iter().map(|(pod, why)| entry(pod, json!({"reason": why})));
        let waiting = report.waiting.iter().map(|(pod, hold)| {
            let mut fields = json!(hold);
            fields.set("message", hold.to_string());
            entry(pod, fields)
        });
        let outcome = match ending {
            Ending::Reached(outcome) => json!(outcome),
            Ending::Interrupted { .. } => json!("Interrupted"),
            Ending::Previewed { .. } => json!("DryRun"),
        };
        json!({
            "outcome": outcome,
            "nodes": self.nodes,
            "gone": Value::from_iter(gone),
            "left": Value::from_iter(left),
            "waiting": Value::from_iter(waiting),
        })
    }
}

fn name_of(pod: &Key) -> String {
    format!("{}/{}", pod.namespace, pod.name)
}

fn killing(departure: &Departure) -> Option<String> {
    let containers = departure.killed.join(", ");
    (!containers.is_empty()).then(|| format!("had to be killed: its container {containers} ignored SIGTERM"))
}
