//! Kinds with next to no rules of their own.

use berth_api::JsonExt;

use crate::strategy::Strategy;
use crate::table::Column;
use crate::validate::{Field, Problems};

pub struct Lease;

impl Strategy for Lease {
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
    fn returns_deleted_object(&self) -> bool {
        true
    }

    fn columns(&self) -> &'static [Column] {
        const { &[Column::NAME, Column::new("Secrets", |account, _| account["secrets"].items().len().into()), Column::AGE] }
    }
}
