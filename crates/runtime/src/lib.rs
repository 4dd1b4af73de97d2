//! What a node needs from whatever runs its containers, and three runtimes: built in, over CRI, and simulated.

mod builtin;
mod contract;
mod cri;
mod faults;
mod folders;
mod simulated;

pub use builtin::{BuiltIn, SHIM_COMMAND, close_inherited, run_shim};
pub use contract::{Exec, Pull, Runtime, StoredImage, Usage};
pub use cri::Cri;
pub use simulated::Simulated;
