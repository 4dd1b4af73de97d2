//! Roles, credentials and quota.

mod aggregation;
mod certificates;
mod quota;
mod token_secrets;

use std::sync::Arc;

use berth_api::Signer;
use berth_view::Decider;

pub fn all() -> Vec<Box<dyn Decider>> {
    vec![Box::new(aggregation::RoleAggregation::default()), quotas()]
}

pub fn quotas() -> Box<dyn Decider> {
    Box::new(quota::Quotas::default())
}

/// The controllers that need the cluster's private keys. Signatures are random, so a simulation leaves them out.
pub fn issuers(signer: Arc<dyn Signer>, authority_pem: String) -> Vec<Box<dyn Decider>> {
    vec![
        Box::new(certificates::Certificates { signer: signer.clone() }),
        Box::new(token_secrets::TokenSecrets::new(signer, authority_pem)),
    ]
}
