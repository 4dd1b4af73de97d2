//! The life of one pod on its node, as a pure, one-way state machine.
//!
//! `Life::step` says what to do next, `Life::chores` what should be under way meanwhile, `Life::observe` takes in how
//! either went, and `Life::status` is what the API shows.

mod action;
mod chore;
mod container;
mod effect;
mod environment;
mod fault;
mod launch;
mod life;
mod machine;
mod observe;
mod pod;
mod pressure;
mod process;
mod request;
mod resize;
mod runs;
mod sandbox;
mod services;
mod status;
mod stopping;
mod storage;
mod support;

pub use action::{Action, Hook, HttpGet, Probe, Watch};
pub use chore::Chore;
pub use effect::{ContainerId, Effect, Exit, Outcome, Rejection, Shortage, Signal, Started, User};
pub use environment::{Sources, resource_value};
pub use fault::Fault;
pub use life::{Life, Step};
pub use machine::Machine;
pub use pod::{Pod, PullPolicy};
pub use pressure::{Gauge, Thresholds};
pub use request::{
    Launch, Mount, Namespaces, Processes, Propagation, Resolver, Resources, Sandbox, Security, Terminal,
};
pub use runs::Running;
