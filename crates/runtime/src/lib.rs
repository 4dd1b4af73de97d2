//! What a node needs from whatever runs its containers, the runtime that is built in, and one that pretends.

mod builtin;
mod contract;
mod simulated;

pub use builtin::{BuiltIn, SHIM_COMMAND, run_shim};
pub use contract::{Exec, Pull, Runtime, StoredImage, Usage};
pub use simulated::Simulated;
