//! MachineSets, Machines and their health checks.

mod provider;

pub use provider::{Failure, Instance, Order, Provider};
