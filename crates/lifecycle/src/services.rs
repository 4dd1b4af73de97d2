//! The environment variables that tell a container of a Service.

use std::net::{IpAddr, SocketAddr};

use berth_api::{JsonExt, Object};

/// A Service without an address has none.
pub fn variables(service: &Object) -> Vec<(String, String)> {
    let spec = service.content().unset("spec");
    let Ok(address) = spec["clusterIP"].text().parse::<IpAddr>() else { return Vec::new() };
    let spelled = |name: &str| name.to_uppercase().replace('-', "_");
    let mut found = vec![("SERVICE_HOST".to_owned(), address.to_string())];
    for (position, port) in spec["ports"].items().iter().enumerate() {
        let (number, protocol) = (port["port"].int() as u16, port["protocol"].text().to_lowercase());
        let url = format!("{protocol}://{}", SocketAddr::new(address, number));
        if position == 0 {
            found.extend([("SERVICE_PORT".into(), number.to_string()), ("PORT".into(), url.clone())]);
        }
        if let Some(name) = port["name"].as_str().filter(|name| !name.is_empty()) {
            found.push((format!("SERVICE_PORT_{}", spelled(name)), number.to_string()));
        }
        let stem = format!("PORT_{number}_{}", spelled(&protocol));
        let parts = [("", url), ("_PROTO", protocol), ("_PORT", number.to_string()), ("_ADDR", address.to_string())];
        found.extend(parts.map(|(ending, value)| (format!("{stem}{ending}"), value)));
    }
    let prefix = spelled(&service.key.name);
    found.into_iter().map(|(name, value)| (format!("{prefix}_{name}"), value)).collect()
}
