//! `/healthz`, `/livez` and `/readyz`.

use berth_api::Key;
use hyper::StatusCode;

use crate::Server;
use crate::request::Request;
use crate::response::{self, Response, TEXT};

type Check = (&'static str, fn(&Server) -> bool);

/// Scripts ask for the store by the name `etcd`, whatever it is. It always has the default namespace.
const CHECKS: [Check; 2] =
    [("ping", |_| true), ("etcd", |server| server.registry.store().get(&Key::namespace("default")).is_some())];

/// `None` if `only` names no check.
pub fn answer(server: &Server, probe: &str, only: &[&str], request: &Request) -> Option<Response> {
    let checks: Vec<_> = CHECKS.iter().filter(|(name, _)| only.is_empty() || only == [*name]).collect();
    checks.first()?;
    let excluded: Vec<_> = request.all("exclude").flat_map(|names| names.split(',')).map(str::trim).collect();
    let line = |(name, passes): &&Check| match excluded.contains(name) {
        true => format!("[+]{name} excluded: ok\n"),
        false if passes(server) => format!("[+]{name} ok\n"),
        false => format!("[-]{name} failed\n"),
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
