//! Tests of the real executable, in one binary so that it is linked once.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]
#![allow(clippy::disallowed_methods, reason = "these tests run on the real clock")]

mod api;
mod command;
mod containers;
mod controllers;
mod eviction;
mod images;
mod kubectl;
mod placement;
mod recovery;
mod support;
mod watch;
