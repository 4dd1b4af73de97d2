//! Probes and hooks. On a simulated node they succeed without being tried.

mod grpc;
mod http;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use berth_api::network::authority;
use berth_api::session::Output;
use berth_api::{Notice, Object, Time};
use berth_lifecycle::{Action, ContainerId, Probe, Watch};
use berth_runtime::Exec;
use futures_util::{StreamExt, stream};
use tokio::net::TcpStream;

use crate::site::Site;

/// Of a command's output, for an Event.
const MAX_OUTPUT_BYTES: usize = 768;
const FIRST_EARLY_PAUSE_MILLIS: i64 = 50;
/// A probe that keeps failing gets an Event less and less often, but at least once in this many.
const RAREST_EVENT: u64 = 64;

pub struct Prober<'a> {
    pub site: &'a Site,
    pub pod: Arc<Object>,
    pub id: ContainerId,
    pub watch: Watch,
    pub probe: Probe,
}

/// Why a probe or a hook did not succeed.
enum Miss {
    Failed(String),
    /// It could not be carried out, which says nothing of the program.
    Untried(String),
}

impl Prober<'_> {
    /// Returns whether it was the threshold of successes that was reached, rather than that of failures.
    pub async fn run(self, started_at: Time) -> bool {
        let (site, probe) = (self.site, &self.probe);
        let (now, allowed_at) = (site.clock.now(), started_at.plus_seconds(probe.delay_seconds));
        site.sleep_until(allowed_at).await;
        let mut next = now.max(allowed_at).plus_seconds(probe.period_seconds);
        match self.watch {
            _ if site.machine.is_simulated => return true,
            Watch::Startup | Watch::Readiness if probe.successes == Some(1) && self.passes_before(next).await => {
                return true;
            }
            Watch::Liveness if allowed_at > now => next = allowed_at,
            _ => {}
        }
        let (mut successes, mut failures, mut misses) = (0, 0, 0_u64);
        loop {
            site.sleep_until(next).await;
            next = site.clock.now().plus_seconds(probe.period_seconds);
            let outcome = self.try_once().await;
            (successes, failures, misses) = match outcome {
                Ok(()) => (successes + 1, 0, 0),
                Err(Miss::Failed(_)) => (0, failures + 1, misses + 1),
                Err(Miss::Untried(_)) => (successes, failures, misses + 1),
            };
            let is_final = probe.successes == Some(successes) || probe.failures == Some(failures);
            if let Some(miss) =
                outcome.err().filter(|_| is_final || misses.is_power_of_two() || misses % RAREST_EVENT == 0)
            {
                let message = match miss {
                    Miss::Failed(why) => format!("{} probe failed: {why}", self.watch.title()),
                    Miss::Untried(why) => format!("{} probe could not be tried: {why}", self.watch.title()),
                };
                let field_path = Some(probe.field_path.clone());
                site.report(Notice { field_path, ..Notice::warning(&self.pod, "Unhealthy", message) });
            }
            if is_final {
                return successes > 0;
            }
        }
    }

    /// Most programs are up long before their first period is over. Failures of these early tries do not count.
    async fn passes_before(&self, end: Time) -> bool {
        let mut pause_millis = FIRST_EARLY_PAUSE_MILLIS;
        while self.try_once().await.is_err() {
            let next = self.site.clock.now().plus_millis(pause_millis);
            if next >= end {
                return false;
            }
            self.site.sleep_until(next).await;
            pause_millis = pause_millis.saturating_mul(2);
        }
        true
    }

    async fn try_once(&self) -> Result<(), Miss> {
        let seconds = self.probe.timeout_seconds;
        let action = self.probe.action.as_ref().map_err(|why| Miss::Untried(why.clone()))?;
        let attempt = Box::pin(perform(self.site, &self.id, action));
        let outcome = tokio::time::timeout(Duration::from_secs(seconds.unsigned_abs()), attempt).await;
        outcome.unwrap_or_else(|_| {
            Err(Miss::Failed(format!("timed out after {seconds}s; see the probe's timeoutSeconds")))
        })
    }
}

/// `since` is when the hook was first due, so that a new agent does not sleep all over again.
pub async fn hook(site: &Site, id: &ContainerId, action: Result<Action, String>, since: Time) -> Result<(), String> {
    match action {
        Ok(Action::Sleep { seconds }) => site.sleep_until(since.plus_seconds(seconds)).await,
        _ if site.machine.is_simulated => {}
        // As in Kubernetes, any answer will do.
        Ok(Action::HttpGet(get)) => drop(Box::pin(http::status_of(get, "kube-lifecycle/1.34")).await?),
        action => {
            Box::pin(perform(site, id, &action?)).await.map_err(|(Miss::Failed(why) | Miss::Untried(why))| why)?
        }
    }
    Ok(())
}

async fn perform(site: &Site, id: &ContainerId, action: &Action) -> Result<(), Miss> {
    let outcome = match action {
        Action::Exec(command) => return exec(site, id, command).await,
        Action::HttpGet(get) => match http::status_of(get.clone(), "kube-probe/1.34").await.map_err(Miss::Failed)? {
            200..400 => Ok(()),
            code => Err(format!("HTTP probe failed with statuscode: {code}")),
        },
        Action::Tcp { host, port } => connect(host, *port).await.map(drop),
        Action::Grpc { host, port, service } => grpc::check(host, *port, service).await,
        Action::Sleep { .. } => Err("only a hook can sleep".into()),
    };
    outcome.map_err(Miss::Failed)
}

async fn connect(host: &str, port: u16) -> Result<TcpStream, String> {
    TcpStream::connect((host, port)).await.map_err(|error| format!("dial tcp {}: {error}", authority(host, port)))
}

async fn exec(site: &Site, id: &ContainerId, command: &[String]) -> Result<(), Miss> {
    let exec = Exec { command: command.to_vec(), stdin: false, tty: false };
    let mut outputs = site.runtime.exec(id, exec, stream::pending().boxed()).await.map_err(Miss::Untried)?;
    let mut said = Vec::new();
    while let Some(output) = outputs.next().await {
        match output {
            Output::Stdout(bytes) | Output::Stderr(bytes) => {
                said.extend(bytes.iter().take(MAX_OUTPUT_BYTES - said.len()))
            }
            Output::Exit(0) => return Ok(()),
            Output::Exit(code) if said.is_empty() => {
                return Err(Miss::Failed(format!("the command exited with {code}")));
            }
            Output::Exit(code) => {
                let said = String::from_utf8_lossy(&said);
                return Err(Miss::Failed(format!("the command exited with {code}: {}", said.trim())));
            }
            Output::Failed(why) => return Err(Miss::Untried(why)),
        }
    }
    Err(Miss::Untried("the command ended without an exit code".into()))
}
