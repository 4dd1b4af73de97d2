//! The spelling of paths, addresses and other short texts.

use std::net::IpAddr;

use berth_api::{check_name, check_subdomain};

/// The error says how the text must be spelled.
pub type Syntax = Result<(), &'static str>;

pub fn rule(holds: bool, why: &'static str) -> Syntax {
    if holds { Ok(()) } else { Err(why) }
}

/// Leading zeros pass, as they do in the API's older fields.
pub fn check_address(text: &str) -> Syntax {
    let is_octet = |part: &str| !part.starts_with('+') && part.parse::<u8>().is_ok();
    let is_padded = text.split('.').count() == 4 && text.split('.').all(is_octet);
    rule(is_padded || text.parse::<IpAddr>().is_ok(), "must be an IP address")
}

pub fn check_port_name(name: &str) -> Syntax {
    let is_service_name = name.len() <= 15 && !name.contains("--") && name.contains(|c: char| c.is_ascii_lowercase());
    rule(is_service_name, "must have at most 15 characters, a letter among them, and no \"--\"").and(check_name(name))
}

pub fn check_no_parent(path: &str) -> Syntax {
    rule(path.split('/').all(|part| part != ".."), "must not contain '..'")
}

pub fn check_descending(path: &str) -> Syntax {
    rule(!path.starts_with('/'), "must be a relative path").and(check_no_parent(path))
}

/// Names that begin with two dots are the node's own.
pub fn check_file_in_volume(path: &str) -> Syntax {
    check_descending(path).and(rule(!path.starts_with(".."), "must not start with '..'"))
}

pub fn check_path_segment(text: &str) -> Syntax {
    rule(!matches!(text, "." | "..") && !text.contains(['/', '%']), "may not be '.' or '..', or contain '/' or '%'")
}

/// A key of a ConfigMap or Secret.
pub fn check_data_key(key: &str) -> Syntax {
    let is_plain = key.len() <= 253 && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    rule(is_plain, "must be at most 253 letters, digits, '-', '_' and '.'")
        .and(rule(key != "." && !key.starts_with(".."), "must not be '.' or start with '..'"))
}

pub fn check_driver_name(name: &str) -> Syntax {
    rule(name.len() <= 63, "must be no more than 63 characters").and(check_subdomain(&name.to_lowercase()))
}

/// A label of a search domain may start with an underscore.
pub fn check_search_domain(domain: &str) -> Syntax {
    let labels = domain.strip_suffix('.').unwrap_or(domain).split('.');
    let plain: Vec<_> = labels.map(|label| label.strip_prefix('_').unwrap_or(label).replace('_', "-")).collect();
    if domain == "." { Ok(()) } else { check_subdomain(&plain.join(".")) }
}
