//! Defaults and validation of pods and workloads.
