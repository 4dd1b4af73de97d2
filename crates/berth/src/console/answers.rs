//! What each path under `/api/` answers.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use berth_api::{Key, Reason, Status};
use berth_console::{Board, EventFilter};
use berth_explain::Explainer;
use berth_plan::{DrainOptions, Operation};
use hyper::body::Bytes;
use serde::Serialize;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::capture::{Capture, Live, Logs};
use crate::client::Remote;

/// How long the page waits to hear of a change, before it hears that there was none.
const PULSE: Duration = Duration::from_secs(3);
const PROBE_TIME: Duration = Duration::from_secs(5);
/// An explanation waits no longer for the log that it would quote.
const QUOTE_TIME: Duration = Duration::from_secs(1);
/// How long a reading of a live cluster serves if nothing changes. Waits turn into faults as time passes.
const READING_LASTS: Duration = Duration::from_secs(10);

pub struct Query(BTreeMap<String, String>);

pub struct Answers {
    live: Live,
    logs: Logs,
    remote: Option<Remote>,
    reading: Mutex<Option<Arc<Reading>>>,
    /// One at a time, since each holds a copy of the cluster.
    forecasting: Arc<Mutex<()>>,
}

/// The cluster at one moment. Everything but forecasts and logs comes from the one that the map was last drawn from.
struct Reading {
    version: u64,
    taken: Instant,
    board: Board,
    explainer: OnceLock<Explainer>,
}

impl Answers {
    pub fn new(capture: Capture) -> Self {
        let (live, logs, remote) = (capture.follow(), capture.logs(), capture.remote().cloned());
        Self { live, logs, remote, reading: Mutex::default(), forecasting: Arc::default() }
    }

    pub async fn to(&self, name: &str, query: Query) -> Result<Bytes, Status> {
        let answer: fn(&Reading, &Query) -> Result<Bytes, Status> = match name {
            "pulse" => return self.pulse(&query).await,
            "why" => return self.why(query.key()).await,
            "logs" => return self.log(&query).await,
            "plan" => return self.forecast(&query).await,
            "cluster" => |reading, _| encode(reading.board.cluster()),
            "object" => |reading, query| encode(reading.board.detail(&query.key()).ok_or_else(absent)?),
            "events" => |reading, query| encode(reading.board.events(&query.event_filter())),
            "survey" => |reading, query| encode(reading.explainer().survey(query.given("namespace"))),
            _ => return Err(Reason::NotFound.because("no such path")),
        };
        let reading = self.reading(name == "cluster").await?;
        aside(move || answer(&reading, &query)).await?
    }

    async fn reading(&self, must_be_current: bool) -> Result<Arc<Reading>, Status> {
        let mut latest = self.reading.lock().await;
        let (version, is_live) = (self.live.version(), self.live.is_live());
        let is_current = |it: &Reading| it.version == version && (!is_live || it.taken.elapsed() < READING_LASTS);
        if let Some(reading) = latest.as_ref().filter(|reading| !must_be_current || is_current(reading)) {
            return Ok(reading.clone());
        }
        let snapshot = self.live.current();
        let board = aside(|| Board::new(snapshot)).await?;
        Ok(latest
            .insert(Arc::new(Reading { version, taken: Instant::now(), board, explainer: OnceLock::new() }))
            .clone())
    }

    async fn pulse(&self, query: &Query) -> Result<Bytes, Status> {
        let seen = query.text("version").parse().unwrap_or(0);
        let is_quiet = timeout(PULSE, self.live.changed(seen)).await.is_err();
        let trouble = match (self.live.trouble(), &self.remote) {
            // To a watch, a network that drops everything looks like a cluster in which nothing happens.
            (None, Some(remote)) if is_quiet => match timeout(PROBE_TIME, remote.fetch("/api")).await {
                Ok(answer) => answer.err().map(|status| status.message),
                Err(_) => Some("the cluster does not answer".into()),
            },
            (trouble, _) => trouble,
        };
        let source = self.remote.as_ref().map_or("", |remote| &remote.authority);
        encode(
            json!({"version": self.live.version(), "source": source, "live": self.live.is_live(), "trouble": trouble}),
        )
    }

    async fn why(&self, key: Key) -> Result<Bytes, Status> {
        let reading = self.reading(false).await?;
        let mut answer = aside(move || reading.explainer().why(&key)).await?.ok_or_else(absent)?;
        if let Some(finding) = answer.findings.first_mut()
            && let Some((pod, container)) = &finding.log
            && let Ok(Ok(log)) = timeout(QUOTE_TIME, self.logs.read(pod, container)).await
        {
            finding.quote(&log);
        }
        encode(answer)
    }

    async fn log(&self, query: &Query) -> Result<Bytes, Status> {
        let pod = Key::new(berth_api::resource::PODS, query.text("namespace"), query.text("name"));
        let log = self.logs.read(&pod, query.text("container")).await;
        let log = log.map_err(|why| Reason::NotFound.because(format!("There is no log: {why}")))?;
        encode(json!({"current": log.current, "previous": log.previous}))
    }

    async fn forecast(&self, query: &Query) -> Result<Bytes, Status> {
        let operation = query.operation()?;
        let turn = self.forecasting.clone().lock_owned().await;
        let snapshot = self.live.current();
        let work = move || {
            let _turn = turn;
            berth_plan::forecast(&snapshot, &operation).map_err(|error| Reason::BadRequest.because(error.to_string()))
        };
        encode(aside(work).await??)
    }
}

impl Reading {
    fn explainer(&self) -> &Explainer {
        self.explainer.get_or_init(|| Explainer::new(&self.board.snapshot))
    }
}

impl Query {
    pub fn parse(text: &str) -> Self {
        Self(form_urlencoded::parse(text.as_bytes()).into_owned().collect())
    }

    fn given(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn text(&self, name: &str) -> &str {
        self.given(name).unwrap_or_default()
    }

    fn key(&self) -> Key {
        Key::new(self.text("resource"), self.text("namespace"), self.text("name"))
    }

    fn event_filter(&self) -> EventFilter<'_> {
        let only_warnings = self.given("warnings").is_some();
        EventFilter { namespace: self.text("namespace"), only_warnings, text: self.text("text") }
    }

    fn operation(&self) -> Result<Operation, Status> {
        let target = self.text("target").into();
        match self.text("plan") {
            "drain" => Ok(Operation::Drain(DrainOptions {
                nodes: [target].into(),
                force: self.given("force").is_some(),
                delete_emptydir_data: self.given("delete-emptydir-data").is_some(),
                surge: self.given("surge").is_some(),
                ..DrainOptions::default()
            })),
            "zone-loss" => Ok(Operation::ZoneLoss(target)),
            "rollout" => Ok(Operation::Rollout(target)),
            _ => Err(Reason::BadRequest.because("a plan is one of drain, zone-loss and rollout")),
        }
    }
}

fn absent() -> Status {
    Reason::NotFound.because("It is gone, or was not captured.")
}

fn encode(answer: impl Serialize) -> Result<Bytes, Status> {
    serde_json::to_vec(&answer).map(Bytes::from).map_err(|error| Reason::InternalError.because(error.to_string()))
}

/// Keeps long work off the threads that follow the cluster.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Status> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Reason::InternalError.because(error.to_string()))
}
