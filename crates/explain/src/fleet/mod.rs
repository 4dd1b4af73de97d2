//! Machines, their configuration and the cluster's release: berth's objects, and OpenShift's of the same names.

mod machines;
mod pools;
mod version;

pub const CLUSTER_OPERATORS: &str = "clusteroperators.config.openshift.io";
