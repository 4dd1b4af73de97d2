//! Nodes on other machines.

mod authorization;
mod certificates;
mod enrolment;
pub mod hosts;
mod kubelet;
mod outages;
mod volumes;

use std::io::Read;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::*;
use hosts::{Berth, Host, Hosts};

#[track_caller]
fn assert_forbidden((code, reply): (u16, Value), words: &str) {
    assert!(code == 403 && reply["message"].text().contains(words), "{code}: {reply}");
}

/// To port 8080 of a pod, from its own host.
fn connect(host: &Host, pod: &Value) -> Option<TcpStream> {
    let address = SocketAddr::new(pod["status"]["podIP"].text().parse().unwrap(), 8080);
    host.enter(|| TcpStream::connect_timeout(&address, Duration::from_secs(1)).ok())
}

fn answers(host: &Host, pod: &Value) -> bool {
    connect(host, pod).is_some()
}
