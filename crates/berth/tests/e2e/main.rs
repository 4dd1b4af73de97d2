//! Tests of the real executable, in one binary so that it is linked once.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]
#![allow(clippy::disallowed_methods, reason = "these tests run on the real clock")]

mod access;
mod api;
mod application;
mod apply;
mod check;
mod cluster_kinds;
mod command;
mod console;
mod containers;
mod controllers;
mod differential;
mod drain;
mod eviction;
mod extensions;
mod gather;
mod images;
mod joining;
mod kubectl;
mod local;
mod machine_config;
mod machines;
mod manifests;
mod network;
mod placement;
mod plan;
mod pods;
mod recovery;
mod runtime;
mod servers;
mod sessions;
mod shipped_kinds;
mod simulated;
mod storage;
mod support;
mod upgrades;
mod watch;
mod why;
mod wire;
mod workload_kinds;
mod workloads;
