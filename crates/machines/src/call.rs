//! Which call a Machine needs of its provider, and what the answer means for its status.

use berth_api::{Condition, JsonExt, Time};
use serde_json::Value;

use crate::machine::condition::{DRAINED, INSTANCE_EXISTS};
use crate::machine::{Machine, reason};
use crate::{Failure, Instance};

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Create,
    Status,
    Delete,
}

pub enum Answer {
    Exists(Instance),
    Absent,
    Failed(Failure),
    UnknownProvider,
}

impl Call {
    pub fn needed_by(machine: &Machine) -> Option<Self> {
        let may_end = machine.is_deleting() && machine.holds(DRAINED) && machine.hooks("preTerminate").is_empty();
        match machine.instance_reason() {
            _ if !machine.has_finalizer() => None,
            reason::INSTANCE_DELETED => None,
            // Also after a failure, which may have left half a host.
            _ if may_end => Some(Self::Delete),
            reason::INSTANCE_MISSING | reason::CREATE_ERROR => None,
            _ if machine.instance_id().is_some() => Some(Self::Status),
            _ => (!machine.is_deleting()).then_some(Self::Create),
        }
    }

    pub fn status_after(self, answer: &Answer, machine: &Machine, now: Time) -> Value {
        let (mut status, provider) = (machine.status().clone(), machine.provider_spec()["provider"].text());
        let failed =
            |verb, failure: &Failure| format!("provider {provider} cannot {verb} its host: {}", failure.message);
        let (holds, reason, message) = match (self, answer) {
            (_, Answer::UnknownProvider) => (
                None,
                "UnknownProvider",
                format!("this server has no provider {provider}; start it with --machine-provider {provider}=PROGRAM"),
            ),
            (Self::Delete, Answer::Exists(_)) => {
                (Some(true), "InstanceTerminating", format!("provider {provider} is ending its host"))
            }
            (_, Answer::Exists(_)) => (Some(true), "", String::new()),
            (Self::Delete, Answer::Absent) => (Some(false), reason::INSTANCE_DELETED, "its host has ended".into()),
            (_, Answer::Absent) => {
                (Some(false), reason::INSTANCE_MISSING, format!("provider {provider} no longer has its host"))
            }
            (Self::Create, Answer::Failed(it)) if it.is_final => {
                (Some(false), reason::CREATE_ERROR, failed("create", it))
            }
            (Self::Create, Answer::Failed(it)) => (Some(false), reason::CREATE_FAILED, failed("create", it)),
            (Self::Status, Answer::Failed(it)) => (None, "ErrorCheckingProvider", failed("check", it)),
            (Self::Delete, Answer::Failed(it)) => (None, "DeleteFailed", failed("delete", it)),
        };
        Condition { kind: INSTANCE_EXISTS, holds, reason, message: &message }.set_in(&mut status, now);
        if let Some(record) = status.get_mut("providerStatus") {
            match answer {
                Answer::Exists(instance) => {
                    record.or_set("instanceID", instance.provider_id.as_str());
                    record.set("instanceState", instance.state.as_str());
                }
                Answer::Absent => record.set("instanceState", "Unknown"),
                _ => {}
            }
        }
        status
    }
}
