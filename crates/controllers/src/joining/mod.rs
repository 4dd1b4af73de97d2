//! Tokens and certificates of nodes that join.

mod approval;
mod tokens;

use berth_view::Decider;

pub fn all() -> Vec<Box<dyn Decider>> {
    vec![Box::new(approval::NodeApproval::default()), Box::new(tokens::TokenCleaner)]
}
