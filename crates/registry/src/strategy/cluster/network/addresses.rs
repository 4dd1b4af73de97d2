//! IPAddress and ServiceCIDR.

use berth_api::{JsonExt, check_subdomain};
use serde_json::Value;

use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::strategy::cluster::ip::{self, Block};
use crate::table::Column;
use crate::validate::{Field, Problems};

pub struct IpAddress;

impl Strategy for IpAddress {
    fn check_name(&self, name: &str) -> Syntax {
        ip::canonical(name)
    }

    fn validate(&self, address: &Field, problems: &mut Problems) {
        let parent = address.at("spec.parentRef");
        if problems.required(&parent) {
            problems.text(&parent.at("group"), check_subdomain);
            problems.required_text(&parent.at("resource"), check_path_segment);
            problems.required_text(&parent.at("name"), check_path_segment);
            problems.text(&parent.at("namespace"), check_path_segment);
        }
    }

    fn validate_update(&self, address: &Field, old: &Value, problems: &mut Problems) {
        frozen(address, old, &["spec.parentRef"], problems);
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, Column::new("ParentRef", |address, _| parent(&address["spec"]["parentRef"]))] }
    }
}

fn parent(reference: &Value) -> Value {
    let resource = format!("{}.{}", reference["resource"].text(), reference["group"].text()).to_lowercase();
    let parts = [Some(resource.trim_end_matches('.')), reference["namespace"].as_str(), reference["name"].as_str()];
    parts.into_iter().flatten().collect::<Vec<_>>().join("/").into()
}

pub struct ServiceCidr;

impl Strategy for ServiceCidr {
    fn validate(&self, range: &Field, problems: &mut Problems) {
        let cidrs = range.at("spec.cidrs");
        problems.required(&cidrs);
        for cidr in range.each("spec.cidrs") {
            if !Block::parse(cidr.text()).is_some_and(|block| block.is_spelled(cidr.text())) {
                problems.invalid(&cidr, "must be a CIDR value in its shortest form, such as 10.9.8.0/24");
            }
        }
        if !ip::is_one_of_each_family(&texts(&cidrs)) {
            problems.invalid(&cidrs, "may have no more than one block of each family");
        }
    }

    /// A second family may be added, and nothing else.
    fn validate_update(&self, range: &Field, old: &Value, problems: &mut Problems) {
        let earlier = &old["spec"]["cidrs"];
        if range["spec"]["cidrs"].items().len() < earlier.items().len() {
            return problems.immutable(&range.at("spec.cidrs"), earlier);
        }
        range.each("spec.cidrs").zip(earlier.items()).for_each(|(cidr, earlier)| problems.immutable(&cidr, earlier));
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, Column::new("CIDRs", |range, _| listed(&texts(&range["spec"]["cidrs"]), "")), Column::AGE] }
    }
}
