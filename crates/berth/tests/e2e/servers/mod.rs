//! Servers on etcd, and backups.
