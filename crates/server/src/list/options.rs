//! The rules for `resourceVersion` and the parameters that qualify it.

use berth_api::{Cause, Reason, Revision, Status};

use crate::Server;
use crate::request::Request;

const MATCH: &str = "resourceVersionMatch";
const INITIAL: &str = "sendInitialEvents";

/// The `resourceVersion` parameter, unless it is absent or "0".
pub fn wanted_revision(request: &Request) -> Result<Option<Revision>, Status> {
    Ok(request.parsed("resourceVersion")?.filter(|revision| *revision != 0))
}

/// As `wanted_revision`, and refuses one from the future. Clients know this error, and list again without a version.
pub fn reached_revision(server: &Server, request: &Request) -> Result<Option<Revision>, Status> {
    let Some(wanted) = wanted_revision(request)? else { return Ok(None) };
    let current = server.registry.store().revision();
    if wanted <= current {
        return Ok(Some(wanted));
    }
    let cause =
        Cause { reason: "ResourceVersionTooLarge", field: String::new(), message: "Too large resource version".into() };
    let message = format!("Timeout: Too large resource version: {wanted}, current: {current}");
    Err(Reason::Timeout.because(message).with_cause(cause).with_retry_after(1))
}

pub fn check_options(request: &Request, is_watch: bool) -> Result<(), Status> {
    let given = |name| !request.text(name).is_empty();
    let (matching, matches) = (request.text(MATCH), given(MATCH));
    let rules = if is_watch {
        [
            (MATCH, given(INITIAL) && matching != "NotOlderThan", "must be NotOlderThan with sendInitialEvents"),
            (MATCH, matches && !given(INITIAL), "is forbidden for watch unless sendInitialEvents is provided"),
            (MATCH, matches && given("continue"), "is forbidden when continue is provided"),
        ]
        .to_vec()
    } else {
        [
            (MATCH, matches && !given("resourceVersion"), "is forbidden unless resourceVersion is provided"),
            (MATCH, matches && given("continue"), "is forbidden when continue is provided"),
            (MATCH, matching == "Exact" && request.text("resourceVersion") == "0", "cannot be Exact for version \"0\""),
            (INITIAL, given(INITIAL), "is forbidden for list"),
        ]
        .to_vec()
    };
    let forbidden = |(field, _, why): (&str, bool, &str)| Cause {
        reason: "FieldValueForbidden",
        field: field.into(),
        message: format!("Forbidden: {field} {why}"),
    };
    let mut causes: Vec<_> = rules.into_iter().filter(|(_, is_broken, _)| *is_broken).map(forbidden).collect();
    let supported: &[&str] = if is_watch { &["NotOlderThan"] } else { &["Exact", "NotOlderThan"] };
    if matches && !supported.contains(&matching) {
        let message = format!("Unsupported value: {matching:?}: supported values: \"{}\"", supported.join("\", \""));
        causes.push(Cause { reason: "FieldValueNotSupported", field: MATCH.into(), message });
    }
    if causes.is_empty() { Ok(()) } else { Err(Status::invalid_as("ListOptions.meta.k8s.io", "", causes)) }
}
