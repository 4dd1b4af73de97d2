//! ClusterVersion: moving a cluster from release to release. No I/O.

mod decider;
mod health;
mod history;
mod levels;
mod pools;
mod progress;
mod release;
mod servers;
mod target;

use berth_api::Key;
use berth_api::resource::CLUSTER_VERSIONS;

pub use decider::Upgrader;
pub use pools::EXECUTABLE_ANNOTATION;
pub use release::{DESCRIPTION_FILE, EXECUTABLE_FILE, MANIFESTS_FOLDER, Manifest, Release, is_manifest};
pub use servers::{Failure, ServerReport, Turn};
pub use target::{Ground, Refusal, Releases, pinned_digest};

/// The one ClusterVersion that counts.
pub fn version_key() -> Key {
    Key::new(CLUSTER_VERSIONS, "", "version")
}
