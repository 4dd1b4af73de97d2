//! Applies manifests. Each object is applied and tracked by itself: it exists, or is reported with its file and name.

mod apply;
mod report;
mod tracker;

pub use report::{publish, report_key};
pub use tracker::Tracker;
