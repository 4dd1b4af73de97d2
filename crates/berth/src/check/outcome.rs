//! How one run of a scenario ends.

use berth_api::{Key, Reason, Status};
use berth_explain::Explainer;
use serde::Serialize;

use super::stage::Stage;
use crate::capture::Capture;

pub enum Stop {
    /// The scenario cannot run here.
    Skip(String),
    Fail(Failure),
}

pub struct Failure {
    pub message: String,
    /// What to ask `why` about.
    pub subject: Option<Key>,
    /// The cause, if `why` finds none.
    pub symptom: &'static str,
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Outcome {
    Passed { message: String },
    Skipped { message: String },
    Failed { message: String, cause: String, why: Option<String> },
}

impl Stop {
    pub fn skip(reason: impl Into<String>) -> Self {
        Self::Skip(reason.into())
    }

    pub fn fail(symptom: &'static str, subject: &Key, message: impl Into<String>) -> Self {
        Self::Fail(Failure { message: message.into(), subject: Some(subject.clone()), symptom })
    }
}

impl From<Status> for Stop {
    fn from(status: Status) -> Self {
        match status.reason {
            Reason::Forbidden => Self::Skip(format!("the cluster does not allow it: {status}")),
            _ => Self::Fail(Failure { message: status.message, subject: None, symptom: "ApiError" }),
        }
    }
}

impl Failure {
    /// Must be called while the scenario's objects still exist.
    pub async fn explain(self, stage: &Stage) -> Outcome {
        let ask = async {
            let subject = self.subject.as_ref()?;
            let mut capture = Capture::of(stage.remote.clone(), Some(&stage.namespace)).await.ok()?;
            capture.fetch_logs(subject).await;
            let answer = Explainer::new(&capture.snapshot).why(subject)?;
            Some((answer.cause()?.to_string(), answer.to_string()))
        };
        let (cause, why) = ask.await.unzip();
        Outcome::Failed { message: self.message, cause: cause.unwrap_or_else(|| self.symptom.into()), why }
    }
}

impl Outcome {
    pub fn message(&self) -> &str {
        let (Self::Passed { message } | Self::Skipped { message } | Self::Failed { message, .. }) = self;
        message
    }
}
