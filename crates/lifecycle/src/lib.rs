//! The life of one pod on its node, as a pure, one-way state machine.
//!
//! `Life::step` says what to do next, `Life::observe` takes in how it went, and `Life::status` is what the API shows.

mod container;
mod effect;
mod environment;
mod fault;
mod launch;
mod life;
mod machine;
mod pod;
mod request;
mod status;
mod support;

pub use effect::{ContainerId, Effect, Exit, Outcome, Signal, Started};
pub use environment::Sources;
pub use fault::Fault;
pub use life::{Life, Step};
pub use machine::Machine;
pub use pod::Pod;
pub use request::{
    Launch, Mount, Namespaces, Processes, Propagation, Resolver, Resources, Sandbox, Security, Terminal,
};
