//! Nodes on other machines.

mod authorization;
mod certificates;
mod enrolment;
pub mod hosts;
mod outages;

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::*;
use hosts::{Berth, Host, Hosts};

#[track_caller]
fn assert_forbidden((code, reply): (u16, Value), words: &str) {
    assert!(code == 403 && reply["message"].text().contains(words), "{code}: {reply}");
}

/// Whether the `berth hello` in a pod accepts a connection from its own host.
fn answers(host: &Host, pod: &Value) -> bool {
    let address = std::net::SocketAddr::new(pod["status"]["podIP"].text().parse().unwrap(), 8080);
    host.enter(|| std::net::TcpStream::connect_timeout(&address, std::time::Duration::from_secs(1)).is_ok())
}
