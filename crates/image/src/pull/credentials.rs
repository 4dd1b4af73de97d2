//! Finds the logins for a repository in Docker's configuration files, which is what pull secrets hold.

use std::cmp::Reverse;

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_api::JsonExt;
use serde_json::Value;

use crate::reference::canonical_registry;

#[derive(Clone, PartialEq)]
pub enum Login {
    Anonymous,
    /// `USER:PASSWORD` in base64.
    Basic(String),
    Refresh(String),
}

/// The logins to try in turn, the most specific first. A file that cannot be parsed has none.
pub fn logins(files: &[Vec<u8>], host: &str, repository: &str) -> Vec<Login> {
    let files: Vec<Value> = files.iter().filter_map(|file| serde_json::from_slice(file).ok()).collect();
    let entries = files.iter().flat_map(|file| file.get("auths").unwrap_or(file).entries());
    let mut fitting: Vec<_> =
        entries.filter_map(|(scope, entry)| Some((closeness(scope, host, repository)?, login(entry)?))).collect();
    fitting.sort_by_key(|(closeness, _)| Reverse(*closeness));
    if fitting.is_empty() { vec![Login::Anonymous] } else { fitting.into_iter().map(|(_, login)| login).collect() }
}

fn login(entry: &Value) -> Option<Login> {
    let field = |name| entry[name].as_str().filter(|text| !text.is_empty());
    let spelled_out = || Some(BASE64_STANDARD.encode(format!("{}:{}", field("username")?, entry["password"].text())));
    let basic = || field("auth").map(|auth| auth.split_whitespace().collect()).or_else(spelled_out).map(Login::Basic);
    field("identitytoken").map(|token| Login::Refresh(token.into())).or_else(basic)
}

/// `None` unless `scope`, a host with wildcards and a path, covers the repository.
fn closeness(scope: &str, host: &str, repository: &str) -> Option<(usize, bool)> {
    let scope = scope.split_once("://").map_or(scope, |(_, rest)| rest).trim_end_matches('/');
    let (pattern, path) = scope.split_once('/').unwrap_or((scope, ""));
    let path = if ["v1", "v2"].contains(&path) { "" } else { path };
    let (patterns, labels) = (canonical_registry(pattern).split('.'), canonical_registry(host).split('.'));
    let label_fits = |(pattern, label): (&str, &str)| match pattern.split_once('*') {
        Some((head, tail)) => label.strip_prefix(head).is_some_and(|rest| rest.ends_with(tail)),
        None => pattern == label,
    };
    let host_fits = patterns.clone().count() == labels.clone().count() && patterns.zip(labels).all(label_fits);
    let path_fits = path.is_empty() || format!("{repository}/").starts_with(&format!("{path}/"));
    (host_fits && path_fits).then_some((path.len(), !pattern.contains('*')))
}

#[cfg(test)]
mod tests {
    use super::closeness;

    #[test]
    fn a_login_goes_only_to_its_own_registry() {
        let covers = |scope| closeness(scope, "eu.example.test:5000", "team/app").is_some();
        let own = ["eu.example.test:5000", "https://eu.example.test:5000/v2/", "*.example.test:5000/team"];
        let others = ["eu.example.test", "example.test:5000", "*.test:5000", "eu.example.test:5000/te", ""];
        assert!(own.into_iter().all(covers) && !others.into_iter().any(covers));
    }
}
