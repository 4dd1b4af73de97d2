//! What a probe or a hook does, and when.

use std::net::IpAddr;

use berth_api::JsonExt;
use serde_json::Value;

use crate::Pod;
use crate::environment::expand;
use crate::launch::texts;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hook {
    PostStart,
    PreStop,
}

/// The change that a probe is repeated for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watch {
    /// Until it has started, or failed to.
    Startup,
    /// Until it fails.
    Liveness,
    /// Until it is ready for the first time.
    Readiness,
    /// Until it is no longer ready.
    Lapse,
    /// Until it is ready again.
    Recovery,
}

#[derive(Debug)]
pub enum Action {
    Exec(Vec<String>),
    HttpGet(HttpGet),
    Tcp { host: String, port: u16 },
    Grpc { host: String, port: u16, service: String },
    Sleep { seconds: i64 },
}

#[derive(Clone, Debug)]
pub struct HttpGet {
    pub is_secure: bool,
    pub host: String,
    pub port: u16,
    pub path: String,
    pub headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Probe {
    /// The error names the field to change.
    pub action: Result<Action, String>,
    /// Its container, as an Event names it.
    pub field_path: String,
    pub delay_seconds: i64,
    pub period_seconds: i64,
    pub timeout_seconds: i64,
    /// How many in a row end the watch. `None` if no number does.
    pub successes: Option<i64>,
    pub failures: Option<i64>,
    pub(crate) grace_seconds: Option<i64>,
}

impl Watch {
    /// The word for its probe.
    pub fn title(self) -> &'static str {
        match self {
            Self::Startup => "Startup",
            Self::Liveness => "Liveness",
            Self::Readiness | Self::Lapse | Self::Recovery => "Readiness",
        }
    }
}

impl Pod {
    pub fn probe(&self, index: usize, watch: Watch, address: Option<IpAddr>) -> Probe {
        let (document, field) = (self.object.content(), format!("{}Probe", watch.title().to_lowercase()));
        let container = self.container_in(&document, index);
        let probe = &container[&field];
        let threshold = |field: &str, ends_it: bool| ends_it.then(|| probe[field].int().max(1));
        let mut action = action(probe, container, address);
        if let Ok(Action::Exec(words)) = &mut action {
            expand_literals(words, container);
        }
        Probe {
            action: action.map_err(|why| format!("{}.{field} {why}", self.path_of(index))),
            field_path: format!("spec.{}{{{}}}", self.place_of(index).0, self.containers[index].name),
            delay_seconds: probe["initialDelaySeconds"].int(),
            period_seconds: probe["periodSeconds"].int().max(1),
            timeout_seconds: probe["timeoutSeconds"].int().max(1),
            successes: threshold("successThreshold", !matches!(watch, Watch::Liveness | Watch::Lapse)),
            failures: threshold("failureThreshold", !matches!(watch, Watch::Readiness | Watch::Recovery)),
            grace_seconds: probe["terminationGracePeriodSeconds"].as_i64(),
        }
    }

    /// The error names the field to change.
    pub fn hook(&self, index: usize, hook: Hook, address: Option<IpAddr>) -> Result<Action, String> {
        let (document, field) = (self.object.content(), if hook == Hook::PostStart { "postStart" } else { "preStop" });
        let container = self.container_in(&document, index);
        let action = match action(&container["lifecycle"][field], container, address) {
            Ok(Action::Tcp { .. }) => Err("has a tcpSocket, which only a probe can use".into()),
            other => other,
        };
        action.map_err(|why| format!("{}.lifecycle.{field} {why}", self.path_of(index)))
    }
}

/// A probe's command sees only the variables whose values stand in the spec.
fn expand_literals(words: &mut [String], container: &Value) {
    let variables = container["env"].items().iter().map(|it| (it["name"].text().into(), it["value"].text().into()));
    let variables = variables.collect();
    for word in words {
        if let Ok(expanded) = expand(word, &variables) {
            *word = expanded;
        }
    }
}

fn action(handler: &Value, container: &Value, address: Option<IpAddr>) -> Result<Action, String> {
    let host = |target: &Value| match target["host"].text() {
        "" => address.map(|address| address.to_string()).ok_or("needs an address, and the pod has none"),
        host => Ok(host.to_owned()),
    };
    if let Some(exec) = handler.get("exec") {
        Ok(Action::Exec(texts(&exec["command"])))
    } else if let Some(get) = handler.get("httpGet") {
        let header = |header: &Value| (header["name"].text().into(), header["value"].text().into());
        Ok(Action::HttpGet(HttpGet {
            is_secure: get["scheme"] == "HTTPS",
            host: host(get)?,
            port: port(get, container)?,
            path: get["path"].text().into(),
            headers: get["httpHeaders"].items().iter().map(header).collect(),
        }))
    } else if let Some(socket) = handler.get("tcpSocket") {
        Ok(Action::Tcp { host: host(socket)?, port: port(socket, container)? })
    } else if let Some(grpc) = handler.get("grpc") {
        Ok(Action::Grpc { host: host(grpc)?, port: port(grpc, container)?, service: grpc["service"].text().into() })
    } else {
        Ok(Action::Sleep { seconds: handler["sleep"]["seconds"].int() })
    }
}

fn port(target: &Value, container: &Value) -> Result<u16, String> {
    let port = &target["port"];
    let named = container["ports"].items().iter().find(|declared| declared["name"] == *port);
    let number = named.map_or(port, |declared| &declared["containerPort"]).as_u64();
    let number = number.and_then(|number| u16::try_from(number).ok());
    number.ok_or_else(|| format!("names the port {port}, which is not among the container's ports"))
}
