//! Endpoints and EndpointSlice.

use berth_api::{JsonExt, Time, check_label_key, check_name, check_subdomain};
use serde_json::Value;

use crate::strategy::Strategy;
use crate::strategy::cluster::checks::*;
use crate::strategy::cluster::ip;
use crate::table::Column;
use crate::validate::{Field, Problems};

pub struct Endpoints;

impl Strategy for Endpoints {
    fn default(&self, endpoints: &mut Value) {
        for port in endpoints.items_in("subsets").iter_mut().flat_map(|subset| subset.items_in("ports")) {
            port.or_set("protocol", "TCP");
        }
    }

    fn validate(&self, endpoints: &Field, problems: &mut Problems) {
        for subset in endpoints.each("subsets") {
            if subset["addresses"].is_null() && subset["notReadyAddresses"].is_null() {
                problems.missing(&subset, "must specify `addresses` or `notReadyAddresses`");
            }
            for address in subset.each("addresses").chain(subset.each("notReadyAddresses")) {
                ip::routable(&address.at("ip"), problems);
                problems.text(&address.at("hostname"), check_name);
                problems.text(&address.at("nodeName"), check_subdomain);
            }
            for port in subset.each("ports") {
                if subset["ports"].items().len() > 1 {
                    problems.required(&port.at("name"));
                }
                port_number(&port.at("port"), problems);
                check_port(&port, problems);
            }
        }
    }

    fn creates_on_update(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        const { &[Column::NAME, Column::new("Endpoints", |endpoints, _| targets(endpoints)), Column::AGE] }
    }
}

fn check_port(port: &Field, problems: &mut Problems) {
    if !port["name"].text().is_empty() {
        problems.text(&port.at("name"), check_name);
    }
    problems.one_of(&port.at("protocol"), PROTOCOLS);
    problems.text(&port.at("appProtocol"), check_label_key);
}

fn targets(endpoints: &Value) -> Value {
    const SHOWN: usize = 3;
    let (mut shown, mut count) = (Vec::new(), 0);
    for subset in endpoints["subsets"].items() {
        let addresses = subset["addresses"].items();
        let ports = subset["ports"].as_array().map_or(std::slice::from_ref(&Value::Null), Vec::as_slice);
        let pairs = ports.iter().flat_map(|port| addresses.iter().map(move |it| (it["ip"].text(), &port["port"])));
        shown.extend(pairs.take(SHOWN - shown.len()).map(|(address, port)| match port {
            Value::Null => address.to_owned(),
            _ if address.contains(':') => format!("[{address}]:{port}"),
            _ => format!("{address}:{port}"),
        }));
        count += addresses.len() * ports.len();
    }
    match count - shown.len() {
        0 => listed(&shown, if endpoints["subsets"].is_null() { "<none>" } else { "" }),
        more => format!("{} + {more} more...", shown.join(",")).into(),
    }
}

pub struct EndpointSlice;

impl Strategy for EndpointSlice {
    fn default(&self, slice: &mut Value) {
        for port in slice.items_in("ports") {
            port.or_set("name", "");
            port.or_set("protocol", "TCP");
        }
    }

    fn prepare(&self, slice: &mut Value, _old: Option<&Value>, _now: Time) {
        slice.items_in("endpoints").iter_mut().for_each(|endpoint| drop(endpoint.unset("deprecatedTopology")));
    }

    fn validate(&self, slice: &Field, problems: &mut Problems) {
        let address_type = slice.at("addressType");
        problems.required_one_of(&address_type, &["FQDN", "IPv4", "IPv6"]);
        if *address_type == "FQDN" {
            problems.warn(&address_type, "FQDN endpoints are deprecated");
        }
        problems.at_most_items(&slice.at("endpoints"), 1000);
        slice.each("endpoints").for_each(|endpoint| check_endpoint(&endpoint, address_type.text(), problems));
        problems.at_most_items(&slice.at("ports"), 20_000);
        slice.each("ports").for_each(|port| check_port(&port, problems));
        problems.unique(slice.each("ports").map(|port| port.at("name")));
    }

    fn validate_update(&self, slice: &Field, old: &Value, problems: &mut Problems) {
        frozen(slice, old, &["addressType"], problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn is_new_generation(&self, new: &Value, old: &Value, _subresource: &str) -> bool {
        ["endpoints", "ports"].iter().any(|field| new[field] != old[field])
            || new["metadata"]["labels"] != old["metadata"]["labels"]
    }

    fn columns(&self) -> &[Column] {
        const {
            &[
                Column::NAME,
                Column::new("AddressType", |slice, _| slice["addressType"].text().into()),
                Column::new("Ports", |slice, _| {
                    let spell = |port: &Value| port.get("port").map_or(port["name"].text().into(), Value::to_string);
                    abridged(&slice["ports"].items().iter().map(spell).collect::<Vec<_>>(), 3, "<unset>")
                }),
                Column::new("Endpoints", |slice, _| {
                    let addresses = slice["endpoints"].items().iter().flat_map(|it| texts(&it["addresses"]));
                    abridged(&addresses.collect::<Vec<_>>(), 3, "<unset>")
                }),
                Column::AGE,
            ]
        }
    }
}

fn check_endpoint(endpoint: &Field, address_type: &str, problems: &mut Problems) {
    problems.required(&endpoint.at("addresses"));
    problems.at_most_items(&endpoint.at("addresses"), 100);
    for address in endpoint.each("addresses") {
        match address_type {
            "FQDN" => problems.required_text(&address, |name| {
                let name = name.strip_suffix('.').unwrap_or(name);
                name.split('.').try_for_each(check_name)?;
                if name.contains('.') { check_subdomain(name) } else { Err("must be a domain with at least two parts") }
            }),
            "IPv4" | "IPv6" if ip::routable(&address, problems).is_some_and(|it| ip::family(it) != address_type) => {
                problems.invalid(&endpoint.at("addresses"), format_args!("must be {address_type} addresses"));
            }
            _ => {}
        }
    }
    problems.text(&endpoint.at("nodeName"), check_subdomain);
    problems.text(&endpoint.at("hostname"), check_name);
    type Check = fn(&str) -> Syntax;
    for (hints, check) in
        [("hints.forZones", berth_api::check_label_value as Check), ("hints.forNodes", check_subdomain)]
    {
        problems.at_most_items(&endpoint.at(hints), 8);
        problems.unique(endpoint.each(hints).map(|hint| hint.at("name")));
        endpoint.each(hints).for_each(|hint| problems.text(&hint.at("name"), check));
    }
}
