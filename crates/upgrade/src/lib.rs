//! ClusterVersion: moving a cluster from release to release.
