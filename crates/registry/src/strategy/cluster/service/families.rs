//! A Service's cluster addresses and their families. The cluster has IPv4 only.

use berth_api::JsonExt;
use serde_json::Value;

use super::{is_headless, needs_address};
use crate::strategy::cluster::checks::{absent, texts};
use crate::strategy::cluster::ip;
use crate::validate::{Field, Problems};

/// Such a Service is only a name in DNS, so it can have families that the cluster lacks.
fn is_only_a_name(spec: &Value) -> bool {
    is_headless(spec) && spec["selector"].is_null()
}

/// `old` is null on creation.
pub fn settle(spec: &mut Value, old: &Value) {
    spec.or_set("clusterIPs", spec.get("clusterIP").map(|address| vec![address.clone()]));
    spec.or_set("ipFamilyPolicy", old["ipFamilyPolicy"].clone());
    spec.or_set("ipFamilyPolicy", if is_only_a_name(spec) { "RequireDualStack" } else { "SingleStack" });
    let is_single = spec["ipFamilyPolicy"] == "SingleStack";
    let mut families = spec["ipFamilies"].items().to_vec();
    if is_single && spec["ipFamilies"] == old["ipFamilies"] {
        families.truncate(1);
    }
    let addresses = spec["clusterIPs"].items().iter().skip(families.len());
    families.extend(addresses.map_while(|address| ip::parse(address.text())).map(|it| ip::family(it).into()));
    if families.is_empty() {
        families.push("IPv4".into());
    }
    if is_only_a_name(spec) && !is_single && families.len() == 1 {
        families.push(if families[0] == "IPv4" { "IPv6" } else { "IPv4" }.into());
    }
    spec.set("ipFamilies", families);
}

pub fn check(spec: &Field, problems: &mut Problems) {
    if !needs_address(spec) {
        let addresses = if spec["clusterIPs"].is_null() { &spec["clusterIP"] } else { &spec["clusterIPs"] };
        let addresses = Field { value: addresses, ..spec.at("clusterIPs") };
        for field in [addresses, spec.at("ipFamilies"), spec.at("ipFamilyPolicy")] {
            absent(&field, "may not be set for ExternalName services", problems);
        }
        return;
    }
    let before = problems.causes.len();
    let (policy, families) = (spec.at("ipFamilyPolicy"), texts(&spec["ipFamilies"]));
    problems.one_of(&policy, &["PreferDualStack", "RequireDualStack", "SingleStack"]);
    spec.each("ipFamilies").for_each(|family| problems.one_of(&family, &["IPv4", "IPv6"]));
    problems.unique(spec.each("ipFamilies"));
    addresses(spec, &families, problems);
    if problems.causes.len() > before {
        return;
    }
    if *policy == "SingleStack" && families.len() > 1 {
        problems.invalid(&policy, "must be RequireDualStack or PreferDualStack when there are two families");
    } else if !is_only_a_name(spec) {
        if *policy == "RequireDualStack" {
            problems.invalid(&policy, "this cluster is not configured for dual-stack services");
        }
        for family in spec.each("ipFamilies").filter(|family| **family != "IPv4") {
            problems.invalid(&family, "not configured on this cluster");
        }
    }
}

fn addresses(spec: &Field, families: &[&str], problems: &mut Problems) {
    let list = spec.at("clusterIPs");
    if list[0] != spec["clusterIP"] {
        problems.invalid(&list, "its first item must be spec.clusterIP");
    }
    if list[0] == "None" {
        if list.items().len() > 1 {
            problems.invalid(&list, "'None' must be the first and only value");
        }
        return;
    }
    for (index, field) in spec.each("clusterIPs").enumerate() {
        let Some(address) = ip::address(&field, problems) else { continue };
        if families.get(index).is_some_and(|family| *family != ip::family(address)) {
            problems.invalid(&field, format_args!("is not of the family that spec.ipFamilies[{index}] names"));
        }
        // Two spellings of one address must not get two records.
        problems.text(&field, ip::canonical);
    }
    if !ip::is_one_of_each_family(&texts(&list)) {
        problems.invalid(&list, "may have no more than one address of each family");
    }
}
