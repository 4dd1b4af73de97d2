//! The names under `cluster.local`, and the reverse names of their addresses.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use berth_api::Key;
use berth_api::network::SYSTEM_NAMESPACE;
use berth_api::resource::SERVICES;
use hickory_proto::op::Query;
use hickory_proto::rr::rdata::{A, CNAME, PTR, SOA, SRV, TXT};
use hickory_proto::rr::{Name, RData, Record, RecordType};

use super::SERVICE_NAME;
use crate::facts::{Endpoint, Facts, Port, Service};

const DOMAIN: &str = "cluster.local.";
const TTL_SECONDS: u32 = 5;
/// Of the specification of Kubernetes' DNS that this follows.
const SCHEMA_VERSION: &str = "1.1.0";

pub enum Found {
    Foreign,
    NotYetKnown,
    /// There is no such name, of any type.
    Nothing,
    Records {
        answers: Vec<Record>,
        additionals: Vec<Record>,
    },
}

pub struct Zone<'a> {
    pub facts: &'a Facts,
    pub own_address: Ipv4Addr,
}

/// The data of one name. `None` if it does not exist.
type Data = Option<Vec<RData>>;

fn name(text: &str) -> Name {
    Name::from_ascii(format!("{}.", text.trim_end_matches('.'))).unwrap_or_default()
}

fn service_name(key: &Key) -> String {
    format!("{}.{}.svc.{DOMAIN}", key.name, key.namespace)
}

fn dashed(address: Ipv4Addr) -> String {
    address.to_string().replace('.', "-")
}

fn host_label(endpoint: &Endpoint) -> String {
    if endpoint.hostname.is_empty() { dashed(endpoint.address) } else { endpoint.hostname.to_string() }
}

/// It tells clients how long to remember that there was no answer.
pub fn authority() -> Record {
    let (server, keeper) = (name(&format!("ns.dns.{DOMAIN}")), name(&format!("hostmaster.{DOMAIN}")));
    let start = SOA::new(server, keeper, 1, 7200, 1800, 86_400, TTL_SECONDS);
    Record::from_rdata(name(DOMAIN), TTL_SECONDS, RData::SOA(start))
}

fn addresses(all: impl IntoIterator<Item = Ipv4Addr>) -> Data {
    let distinct: BTreeSet<_> = all.into_iter().collect();
    (!distinct.is_empty()).then(|| distinct.into_iter().map(|address| RData::A(A(address))).collect())
}

fn labels_of(name: &Name) -> Vec<String> {
    name.iter().map(|label| String::from_utf8_lossy(label).to_ascii_lowercase()).collect()
}

impl Zone<'_> {
    pub fn find(&self, query: &Query) -> Found {
        let (labels, kind) = (labels_of(&query.name), query.query_type);
        let data = match labels.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [.., "cluster", "local"] if !self.facts.is_whole() => return Found::NotYetKnown,
            [ref within @ .., "cluster", "local"] => self.data(within, kind),
            [d, c, b, a, "in-addr", "arpa"] => {
                match [a, b, c, d].join(".").parse().ok().and_then(|it| self.names_of(it)) {
                    None => return Found::Foreign,
                    names => names,
                }
            }
            _ => return Found::Foreign,
        };
        let Some(data) = data else { return Found::Nothing };
        let is_asked =
            |data: &RData| kind == RecordType::ANY || [kind, RecordType::CNAME].contains(&data.record_type());
        let record = |data| Record::from_rdata(query.name.clone(), TTL_SECONDS, data);
        let answers: Vec<_> = data.into_iter().filter(is_asked).map(record).collect();
        Found::Records { additionals: self.addresses_of_targets(&answers), answers }
    }

    /// Only for a few, since more would not fit a datagram and each takes a search.
    fn addresses_of_targets(&self, answers: &[Record]) -> Vec<Record> {
        let targets = answers
            .iter()
            .take(32)
            .filter_map(|it| if let RData::SRV(it) = &it.data { Some(&it.target) } else { None });
        let found =
            targets.collect::<BTreeSet<_>>().into_iter().map(|it| self.find(&Query::query(it.clone(), RecordType::A)));
        found.flat_map(|found| if let Found::Records { answers, .. } = found { answers } else { Vec::new() }).collect()
    }

    fn data(&self, labels: &[&str], kind: RecordType) -> Data {
        let has_namespace = |namespace: &str| self.facts.namespaces.contains_key(namespace);
        match *labels {
            [] => Some(vec![authority().data]),
            ["svc" | "pod" | "dns"] => Some(Vec::new()),
            ["ns", "dns"] => addresses([self.own_address]),
            ["dns-version"] => {
                TXT::try_new([SCHEMA_VERSION.as_bytes()].into_iter()).ok().map(|text| vec![RData::TXT(text)])
            }
            [namespace, "svc" | "pod"] => has_namespace(namespace).then(Vec::new),
            [address, namespace, "pod"] if has_namespace(namespace) => addresses(address.replace('-', ".").parse()),
            [ref within @ .., service, namespace, "svc"] => {
                let key = Key::new(SERVICES, namespace, service);
                match self.facts.services.get(&key) {
                    Some(service) => self.service_data(&key, service, within, kind),
                    None if within.is_empty() && (service, namespace) == (SERVICE_NAME, SYSTEM_NAMESPACE) => {
                        addresses([self.own_address])
                    }
                    None => None,
                }
            }
            _ => None,
        }
    }

    fn ready_endpoints(&self, key: &Key) -> impl Iterator<Item = &Endpoint> {
        self.facts.slices_of(key).flat_map(|slice| &slice.endpoints).filter(|endpoint| endpoint.is_ready)
    }

    fn service_data(&self, key: &Key, service: &Service, labels: &[&str], kind: RecordType) -> Data {
        if let Some(alias) = &service.external_name {
            return labels.is_empty().then(|| vec![RData::CNAME(CNAME(name(alias)))]);
        }
        let speaks = |port: &Port, label: &str| label.strip_prefix('_') == Some(&port.protocol.to_string());
        match *labels {
            [] => {
                let endpoints = self.ready_endpoints(key).map(|endpoint| endpoint.address);
                let found = if service.address.is_some() { addresses(service.address) } else { addresses(endpoints) }?;
                Some(if kind == RecordType::SRV {
                    self.locations(key, service, |_| true).unwrap_or_default()
                } else {
                    found
                })
            }
            [protocol] if protocol.starts_with('_') => {
                self.locations(key, service, |port| speaks(port, protocol)).map(|_| Vec::new())
            }
            [host] => {
                let address = host.replace('-', ".").parse().ok();
                let named = self.ready_endpoints(key).filter(|it| it.hostname == host || Some(it.address) == address);
                addresses(named.map(|endpoint| endpoint.address))
            }
            [name, protocol] => self
                .locations(key, service, |port| name.strip_prefix('_') == Some(&port.name) && speaks(port, protocol)),
            _ => None,
        }
    }

    /// The Service's own ports or, if it is headless, those of each endpoint.
    fn locations(&self, key: &Key, service: &Service, is_asked: impl Fn(&Port) -> bool) -> Data {
        let (mut places, own) = (BTreeSet::new(), service_name(key));
        if service.address.is_some() {
            places.extend(service.ports.iter().filter(|port| is_asked(port)).map(|port| (own.clone(), port.number)));
        }
        for slice in self.facts.slices_of(key).filter(|_| service.address.is_none()) {
            for port in slice.ports.iter().filter(|port| is_asked(port)) {
                let ready = slice.endpoints.iter().filter(|endpoint| endpoint.is_ready);
                places.extend(ready.map(|endpoint| (format!("{}.{own}", host_label(endpoint)), port.number)));
            }
        }
        let weight = (100_usize.checked_div(places.len())? as u16).max(1);
        Some(places.iter().map(|(target, port)| RData::SRV(SRV::new(0, weight, *port, name(target)))).collect())
    }

    fn names_of(&self, address: Ipv4Addr) -> Data {
        let mut names = BTreeSet::new();
        for (key, service) in &self.facts.services {
            names.extend((service.address == Some(address)).then(|| service_name(key)));
            let holders = self.ready_endpoints(key).filter(|endpoint| endpoint.address == address);
            let named = holders.filter(|endpoint| service.address.is_none() || !endpoint.hostname.is_empty());
            names.extend(named.map(|it| format!("{}.{}", host_label(it), service_name(key))));
        }
        (!names.is_empty()).then(|| names.iter().map(|target| RData::PTR(PTR(name(target)))).collect())
    }
}
