//! The life of one pod on its node, as a pure, one-way state machine.
//!
//! `Life::step` says what to do next, `Life::observe` takes in how it went, and `Life::status` is what the API shows.

mod container;
mod effect;
mod environment;
mod fault;
mod launch;
mod life;
mod pod;
mod status;
mod support;

pub use effect::{ContainerId, Effect, Exit, Outcome, Signal, Started};
pub use environment::Sources;
pub use fault::Fault;
pub use launch::{Launch, Machine, Sandbox, Security};
pub use life::{Life, Step};
pub use pod::Pod;
