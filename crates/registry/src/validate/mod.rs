//! Validation collects every problem, each with the path of its field.

mod advice;
mod annotations;
pub mod claim;
mod container;
mod environment;
mod field;
mod files;
mod meta;
mod mounts;
pub mod placement;
mod pod;
mod probe;
mod problems;
mod resources;
mod security;
pub mod syntax;
pub mod volume;

pub use annotations::{APPARMOR_PREFIX, MIRROR, apparmor_profile};
pub use claim::{claim_spec, claim_spec_defaults};
pub use field::Field;
pub use meta::{
    drop_repeated_owners, label_map, label_selector, labels_and_annotations, metadata, qualified_finalizers,
};
pub use pod::{pod, pod_template};
pub use problems::Problems;
pub use resources::{MAX_SUMS, check_container_resource, millis, round_to_millis, total_of_containers};
pub use syntax::{Syntax, check_address, check_path_segment};
pub use volume::volume_source_defaults;
