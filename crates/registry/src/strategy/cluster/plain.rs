//! Kinds with next to no rules of their own.

use berth_api::{JsonExt, Time};
use serde_json::{Value, json};

use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

pub struct Lease;

impl Strategy for Lease {
    /// Coordinated leader election is off, as it is in Kubernetes.
    fn prepare(&self, lease: &mut Value, _old: Option<&Value>, _now: Time) {
        lease["spec"].unset("strategy");
        lease["spec"].unset("preferredHolder");
    }

    fn validate(&self, lease: &Field, problems: &mut Problems) {
        problems.within(&lease.at("spec.leaseDurationSeconds"), 1..=i64::MAX);
        problems.non_negative(&lease.at("spec.leaseTransitions"));
    }

    fn creates_on_update(&self) -> bool {
        true
    }

    fn columns(&self) -> &'static [Column] {
        const {
            &[
                Column::NAME,
                Column::new("Holder", |lease, _| lease["spec"]["holderIdentity"].text().into()),
                Column::AGE,
            ]
        }
    }
}

pub struct ServiceAccount;

impl Strategy for ServiceAccount {
    fn prepare(&self, account: &mut Value, _old: Option<&Value>, _now: Time) {
        for secret in account.items_in("secrets") {
            *secret = json!({"name": secret["name"]});
        }
    }

    fn validate(&self, account: &Field, problems: &mut Problems) {
        let enforce = account.at("metadata.annotations").entry("kubernetes.io/enforce-mountable-secrets");
        if !enforce.is_null() {
            problems.warn(&enforce, "deprecated, and not enforced; keep such Secrets in a namespace of their own");
        }
    }

    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &'static [Column] {
        const {
            &[
                Column::NAME,
                Column::new("Secrets", |account, _| account["secrets"].items().len().into()).declared_as("string"),
                Column::AGE,
            ]
        }
    }
}
