//! The vocabulary that every other crate shares: objects, kinds, errors, and their forms on the wire. No I/O.

pub mod allocation;
mod client;
pub mod codec;
mod condition;
mod json;
mod key;
mod kinds;
mod labels;
pub mod manifest;
mod naming;
pub mod network;
mod notice;
mod object;
mod patch;
mod quantity;
mod query;
pub mod quota;
mod resources;
mod schedule;
pub mod schema;
mod selector;
pub mod session;
mod status;
mod streams;
mod taint;
mod time;
mod user;
mod write;

pub use client::{Client, Clock, Update};
pub use condition::{Condition, find_condition};
pub use json::JsonExt;
pub use key::{Key, resource};
pub use kinds::{Custom, Kind, Kinds};
pub use labels::{
    HASH_LABEL, HOSTNAME_LABEL, Labels, ZONE_LABEL, check_label_key, check_label_value, check_name, check_subdomain,
};
pub use naming::{generated_name, hashed_suffix, stable_hash};
pub use notice::Notice;
pub use object::{Change, Draft, Meta, Object, ObjectSet, Owner, Revision};
pub use patch::Patch;
pub use quantity::Quantity;
pub use query::{FieldSelector, Query};
pub use resources::{Amounts, ResourceSpec, pod_requests};
pub use schedule::Schedule;
pub use selector::{Operator, Requirement, Selector};
pub use status::{Cause, Reason, Status};
pub use streams::{ContainerSample, LogRequest, NodeStreams, NodeUsage, ProcessRequest, Sample};
pub use taint::{Effect, Taint, Toleration, taint_key};
pub use time::{Time, exact_time};
pub use user::{ADMINISTRATORS, Signer, User};
pub use write::{Action, DeleteOptions, Propagation, Reply, Write, Written};

/// The Kubernetes release whose API berth serves.
pub const KUBERNETES_VERSION: &str = concat!("v1.34.0+berth.", env!("CARGO_PKG_VERSION"));

/// This machine's processor, as Kubernetes and images name it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
