//! What decisions see (a `View` of the cluster) and what they return (a `Decision`). No I/O.

mod budget;
mod decision;
mod node;
mod pod;
mod policy;
mod revision;
mod shape;
pub mod storage;
mod view;
mod wait;
mod words;

pub use budget::Budget;
pub use decision::{Context, Decider, Decision, Shared, Step};
pub use node::{Node, Readiness, SIMULATED_LABEL, is_simulated};
pub use pod::{Phase, Pod};
pub use policy::Policy;
pub use revision::{REVISION, revision_in};
pub use shape::{HostPort, NodeTerm, PodTerm, PodTerms, Shape, Spread};
pub use view::{Delta, Transition, View};
pub use wait::{ClaimFault, Rejection, Rejections, Wait};
pub use words::{counted, listed};
