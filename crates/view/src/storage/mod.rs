//! The facts about claims, volumes and their classes, on which the controllers, the scheduler and nodes must agree.

mod claim;
mod class;
mod stock;
mod volume;

pub use claim::Claim;
pub use class::{Class, Recipe};
pub use stock::Stock;
pub use volume::Volume;

/// The name of the built-in provisioner, which is also the driver of its volumes.
pub const PROVISIONER: &str = "local.berth.dev";
/// Holds a built-in volume for as long as its node may have data of it.
pub const DATA_FINALIZER: &str = "berth.dev/volume-data";
/// Lets a node watch only its own built-in volumes.
pub const NODE_LABEL: &str = "berth.dev/node";

/// Those that external provisioners read and write.
pub mod annotation {
    pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
    pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
    pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
    pub const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
    pub const BETA_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
    pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
}

/// The value of `NODE_LABEL`. A node's name can be too long for a label.
pub fn node_label(node: &str) -> String {
    match berth_api::check_label_value(node) {
        Ok(()) => node.into(),
        Err(_) => berth_api::hashed_suffix(node, 10),
    }
}
