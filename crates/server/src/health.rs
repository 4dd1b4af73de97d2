//! Whether this server is fit to answer, and `/healthz`, `/livez` and `/readyz`, which tell.

use std::sync::Arc;

use berth_api::Status;
use berth_store::Error;
use hyper::StatusCode;

use crate::Server;
use crate::access::{self, Peer};
use crate::request::Request;
use crate::response::{self, Response, TEXT};

type Check = (&'static str, fn(&Server) -> Result<(), Error>);

/// Scripts ask for the store by the name `etcd`, whatever it is.
const CHECKS: [Check; 2] = [
    ("ping", |_| Ok(())),
    ("etcd", |server| server.registry.store().etcd().map_or(Ok(()), |etcd| etcd.check_contact())),
];

/// These are about this server alone, and are wanted most when it is unwell.
const OWN_PATHS: [&str; 5] = ["healthz", "livez", "readyz", "metrics", "version"];

/// Answers from a state that has every write so far, down to who may ask, or else refuses.
pub async fn when_current(server: &Arc<Server>, peer: &Peer, request: Request) -> Result<Response, Status> {
    if !request.head.uri.path().split('/').nth(1).is_some_and(|first| OWN_PATHS.contains(&first)) {
        server.registry.store().catch_up().await?;
    }
    access::guard(server, peer, request).await
}

/// `None` if `only` names no check.
pub fn answer(server: &Server, probe: &str, only: &[&str], request: &Request) -> Option<Response> {
    let checks: Vec<_> = CHECKS.iter().filter(|(name, _)| only.is_empty() || only == [*name]).collect();
    checks.first()?;
    let excluded: Vec<_> = request.all("exclude").flat_map(|names| names.split(',')).map(str::trim).collect();
    let line = |(name, check): &&Check| match check(server) {
        _ if excluded.contains(name) => format!("[+]{name} excluded: ok\n"),
        Ok(()) => format!("[+]{name} ok\n"),
        Err(error) => format!("[-]{name} failed: {error}\n"),
    };
    let mut report: String = checks.iter().map(line).collect();
    if report.contains("[-]") {
        let failed = response::whole(TEXT, format!("{report}{probe} check failed\n"));
        return Some(response::with_code(StatusCode::INTERNAL_SERVER_ERROR, failed));
    }
    if request.all("verbose").next().is_none() || !only.is_empty() {
        return Some(response::whole(TEXT, "ok"));
    }
    for unknown in excluded.iter().filter(|name| CHECKS.iter().all(|(known, _)| known != *name)) {
        report += &format!("warn: there is no check {unknown:?} to exclude\n");
    }
    Some(response::whole(TEXT, format!("{report}{probe} check passed\n")))
}
