//! The read-only web console: its page, who may see it, and what it shows of a snapshot. No I/O.

mod assets;
mod board;
mod detail;
mod events;
mod gate;
mod nodes;
mod pods;
mod rollouts;
mod workloads;

pub use assets::{HEADERS, asset};
pub use board::Board;
pub use events::EventFilter;
pub use gate::{Gate, is_own_origin};
