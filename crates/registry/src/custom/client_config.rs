//! How a webhook is reached: by URL, or through a Service.

use berth_api::{JsonExt, check_subdomain};
use serde_json::Value;

use super::schema::format::Url;
use crate::validate::{Field, Problems};

pub fn validate(config: &Field, problems: &mut Problems) {
    match (config.present("url"), config.present("service")) {
        (Some(url), None) => problems.text(&url, check_url),
        (None, Some(service)) => {
            problems.required(&service.at("name"));
            problems.required(&service.at("namespace"));
            problems.within(&service.at("port"), 1..=65535);
            problems.text(&service.at("path"), check_path);
        }
        _ => problems.missing(config, "exactly one of url or service is required"),
    }
}

/// The versions of a review that a webhook understands.
pub fn validate_versions(versions: &Field, problems: &mut Problems) {
    if versions.items().is_empty() {
        problems.missing(versions, "must specify one of v1, v1beta1");
    } else if !versions.items().iter().any(|version| version == "v1" || version == "v1beta1") {
        problems.invalid(versions, "must include at least one of v1, v1beta1");
    }
}

/// The first of them that this server speaks.
pub fn review_version(versions: &Value) -> &str {
    versions.items().iter().map(JsonExt::text).find(|version| ["v1", "v1beta1"].contains(version)).unwrap_or("v1")
}

fn check_url(text: &str) -> Result<(), &'static str> {
    match Url::parse(text) {
        Some(url) if url.user.is_some() => Err("user information is not permitted in the URL"),
        Some(url) if !url.query.is_empty() => Err("query parameters are not permitted in the URL"),
        Some(url) if !url.fragment.is_empty() => Err("fragments are not permitted in the URL"),
        Some(url) if url.scheme.eq_ignore_ascii_case("https") && !url.host.is_empty() => Ok(()),
        _ => Err("must have the form https://host[/path]"),
    }
}

fn check_path(path: &str) -> Result<(), &'static str> {
    match path.strip_prefix('/') {
        _ if path.is_empty() || path == "/" => Ok(()),
        Some(rest) => rest.strip_suffix('/').unwrap_or(rest).split('/').try_for_each(check_subdomain),
        None => Err("must start with a '/'"),
    }
}
