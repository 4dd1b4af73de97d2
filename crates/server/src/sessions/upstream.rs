//! The client's side of a session, with which a server reaches an agent. It speaks SPDY, as every kubelet does.

use std::collections::BTreeMap;

use berth_api::session::{Input, Inputs, Output, Outputs};
use berth_api::{JsonExt, ProcessRequest};
use futures_util::{StreamExt, stream};
use hyper::header::{CONNECTION, UPGRADE};
use hyper::http::request::Builder;
use hyper::upgrade::OnUpgrade;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::channels::Outlet;
use super::handshake::{SPDY, SPDY_PROTOCOL};
use super::process::{self, SET_UP_TIMEOUT};
use super::spdy::{self, Frame, Side, Spdy};
use super::{Link, forward};

const MAX_VERDICT_BYTES: usize = 64 << 10;
const LOST: &str = "the connection to the node was lost";

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Process(&'a ProcessRequest),
    Port(u16),
}

struct Session {
    spdy: Spdy,
    /// By ID.
    names: BTreeMap<u32, &'static str>,
    /// What has come on the error stream.
    verdict: Vec<u8>,
    is_process: bool,
    /// Dropping it stops the passing of input.
    _feeding: JoinSet<Option<()>>,
}

impl Purpose<'_> {
    pub fn ask(self, request: Builder) -> Builder {
        let protocol = if matches!(self, Self::Process(_)) { process::V4 } else { forward::PROTOCOL };
        request.method("POST").header(CONNECTION, "Upgrade").header(UPGRADE, SPDY).header(SPDY_PROTOCOL, protocol)
    }

    /// `None` if the node does not take the streams.
    pub async fn start(self, upgrade: OnUpgrade, input: Inputs) -> Option<Outputs> {
        let session = timeout(SET_UP_TIMEOUT, self.open_streams(upgrade, input)).await.ok()??;
        let outputs = stream::unfold(Some(session), |session| async {
            let mut session = session?;
            let output = session.next().await;
            let goes_on = matches!(output, Output::Stdout(_) | Output::Stderr(_));
            Some((output, goes_on.then_some(session)))
        });
        Some(outputs.boxed())
    }

    async fn open_streams(self, upgrade: OnUpgrade, input: Inputs) -> Option<Session> {
        let (wanted, port) = match self {
            Self::Process(request) => (process::streams(request, true), None),
            Self::Port(port) => (vec!["error", "data"], Some(port.to_string())),
        };
        let mut spdy = Spdy::new(Link::bare(upgrade, spdy::heartbeat(Side::Client)), Side::Client);
        let (mut names, mut outlets, mut verdict) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for (name, id) in wanted.into_iter().zip((1..).step_by(2)) {
            let mut headers = vec![("streamtype", name)];
            headers.extend(port.as_deref().into_iter().flat_map(|port| [("port", port), ("requestid", "0")]));
            outlets.insert(name, spdy.open(id, &headers).await?);
            names.insert(id, name);
            loop {
                match spdy.next().await? {
                    Frame::Accepted => break,
                    // A failure to connect can overtake the last reply.
                    Frame::Data(_, bytes) => verdict = bytes.into(),
                    _ => return None,
                }
            }
        }
        let mut feeding = JoinSet::new();
        feeding.spawn(feed(input, outlets));
        Some(Session { spdy, names, verdict, is_process: port.is_none(), _feeding: feeding })
    }
}

async fn feed(mut input: Inputs, outlets: BTreeMap<&'static str, Outlet>) -> Option<()> {
    let stdin = outlets.get("stdin").or(outlets.get("data"));
    while let Some(next) = input.next().await {
        match (next, stdin, outlets.get("resize")) {
            (Input::Stdin(bytes), Some(stdin), _) => stdin.send(&bytes).await?,
            (Input::CloseStdin, Some(stdin), _) => stdin.end().await,
            (Input::Resize { width, height }, _, Some(sizes)) => {
                sizes.send(format!("{}\n", json!({"Width": width, "Height": height})).as_bytes()).await?;
            }
            _ => {}
        }
    }
    Some(())
}

impl Session {
    async fn next(&mut self) -> Output {
        while let Some(frame) = self.spdy.next().await {
            match frame {
                Frame::Data(id, bytes) => match self.names.get(&id).copied() {
                    Some("stdout" | "data") => return Output::Stdout(bytes),
                    Some("stderr") => return Output::Stderr(bytes),
                    Some("error") if self.verdict.len() < MAX_VERDICT_BYTES => self.verdict.extend(bytes),
                    _ => {}
                },
                // The verdict comes after all output.
                Frame::End(id) | Frame::Reset(id) if self.names.get(&id) == Some(&"error") => {
                    return self.outcome(true);
                }
                _ => {}
            }
        }
        self.outcome(false)
    }

    fn outcome(&self, is_whole: bool) -> Output {
        let status = serde_json::from_slice::<Value>(&self.verdict).unwrap_or_default();
        let cause = status["details"]["causes"].items().iter().find(|cause| cause["reason"] == "ExitCode");
        match cause.and_then(|cause| cause["message"].text().parse().ok()) {
            Some(code) => Output::Exit(code),
            None if status["status"] == "Success" => Output::Exit(0),
            None if status.is_object() => Output::Failed(status["message"].text().into()),
            None if !self.verdict.is_empty() => Output::Failed(String::from_utf8_lossy(&self.verdict).into()),
            None if is_whole && !self.is_process => Output::Exit(0),
            None => Output::Failed(LOST.into()),
        }
    }
}
