//! Runs deciders against a cluster. `Driver` holds the queues and does no I/O; `run` connects it to the real world.

mod driver;
mod run;

pub use driver::{Driver, Job, Outcome, Ticket};
pub use run::run;
