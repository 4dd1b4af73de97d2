//! Logs, exec, attach, port forwarding, proxies and usage.

mod access;
mod commands;
mod proxy;
mod usage;

use berth_api::JsonExt;
use serde_json::{Value, json};

use crate::support::*;

const PROTOCOLS: [&str; 2] = ["WEBSOCKETS=true", "WEBSOCKETS=false"];

/// Runs a shell line, in which kubectl speaks one of `PROTOCOLS`. Returns its status, output and errors.
fn shell(cluster: &Cluster, protocol: &str, line: &str) -> (i32, String, String) {
    let script = format!("export KUBECTL_REMOTE_COMMAND_{protocol} KUBECTL_PORT_FORWARD_{protocol}; cd; {line}");
    let output = cluster.run("timeout", &["100", "sh", "-c", &script], "");
    let [text, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    (output.status.code().unwrap_or(-1), text, errors)
}

#[track_caller]
fn output_of(cluster: &Cluster, protocol: &str, line: &str) -> String {
    let (status, text, errors) = shell(cluster, protocol, line);
    assert_eq!(status, 0, "{protocol} {line}: {errors}");
    text
}
