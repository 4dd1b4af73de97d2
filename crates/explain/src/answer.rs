//! What a question returns. The names of the fields are those of the JSON.

use berth_api::Key;
use berth_snapshot::Log;
use serde::Serialize;
use smol_str::SmolStr;

use crate::Cause;
use crate::words::clip;

const LOG_LINES: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    pub object: Reference,
    pub verdict: Verdict,
    pub summary: String,
    /// The gravest first.
    pub findings: Vec<Finding>,
    pub unknowns: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Survey {
    pub groups: Vec<Group>,
    pub unknowns: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub cause: Cause,
    pub problems: Vec<Problem>,
}

/// One root, and everything that it holds up.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    #[serde(flatten)]
    pub finding: Finding,
    pub affected: Vec<Reference>,
}

/// From the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Healthy,
    Unknown,
    /// It works, or was stopped on purpose.
    Warning,
    /// It should pass by itself.
    Waiting,
    Broken,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub cause: Cause,
    pub verdict: Verdict,
    /// The evidence suggests the cause without proving it.
    pub likely: bool,
    /// The root cause in one sentence.
    pub reason: String,
    /// From the object that was asked about to the root.
    pub chain: Vec<Link>,
    pub evidence: Vec<String>,
    /// Alternatives, the smallest first.
    pub fixes: Vec<Fix>,
    /// The pod and container whose log would add to the evidence, through `quote`.
    #[serde(skip)]
    pub log: Option<(Key, SmolStr)>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Link {
    pub object: Reference,
    /// Completes a sentence that starts with the object.
    pub state: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fix {
    pub text: String,
    pub command: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Reference {
    pub kind: SmolStr,
    pub resource: SmolStr,
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl Answer {
    pub fn cause(&self) -> Option<Cause> {
        self.findings.first().map(|finding| finding.cause)
    }
}

impl Reference {
    pub fn key(&self) -> Key {
        Key::new(self.resource.clone(), self.namespace.clone(), self.name.clone())
    }
}

impl Finding {
    /// A cause that lies in the object being examined.
    pub(crate) fn new(cause: Cause, reason: impl Into<String>) -> Self {
        let (chain, evidence, fixes) = Default::default();
        Self {
            cause,
            verdict: Verdict::Broken,
            likely: false,
            reason: reason.into(),
            chain,
            evidence,
            fixes,
            log: None,
        }
    }

    /// A cause that lies in another object.
    pub(crate) fn at(cause: Cause, object: Reference, state: impl Into<String>) -> Self {
        let state = state.into();
        Self { reason: format!("{object} {state}"), chain: vec![Link { object, state }], ..Self::new(cause, "") }
    }

    /// Puts a link in front of the chain.
    pub(crate) fn under(mut self, object: Reference, state: &str) -> Self {
        let state = if self.chain.is_empty() { format!("{state}: {}", self.reason) } else { state.into() };
        self.chain.insert(0, Link { object, state });
        self
    }

    pub(crate) fn verdict(self, verdict: Verdict) -> Self {
        Self { verdict, ..self }
    }

    pub(crate) fn warning(self) -> Self {
        self.verdict(Verdict::Warning)
    }

    pub(crate) fn waiting_if(self, is_passing: bool) -> Self {
        if is_passing { self.verdict(Verdict::Waiting) } else { self }
    }

    pub(crate) fn likely_if(self, likely: bool) -> Self {
        Self { likely, ..self }
    }

    /// Empty lines are left out, so that an absent message needs no test.
    pub(crate) fn citing(mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for line in lines.into_iter().map(|line| clip(line.as_ref())) {
            if !line.is_empty() && !self.evidence.contains(&line) {
                self.evidence.push(line);
            }
        }
        self
    }

    pub(crate) fn fix(self, text: impl Into<String>) -> Self {
        self.fix_by(text, None)
    }

    pub(crate) fn fix_by(mut self, text: impl Into<String>, command: impl Into<Option<String>>) -> Self {
        self.fixes.push(Fix { text: text.into(), command: command.into() });
        self
    }

    /// Adds the last words of the container that `log` names.
    pub fn quote(&mut self, log: &Log) {
        if self.log.take().is_none() {
            return;
        }
        // A container that has just restarted has not yet said what the run before it did.
        let text = if log.previous.trim().is_empty() { &log.current } else { &log.previous };
        let last: Vec<_> = text.lines().rev().filter(|line| !line.trim().is_empty()).take(LOG_LINES).collect();
        self.evidence.extend(last.iter().rev().map(|line| format!("log: {}", clip(line))));
    }
}
