//! Runs the controllers and the scheduler: always on a lone server, and on one of several while it leads.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use berth_api::{Client, Key, Object, Query, Revision, Status, Update, Write, Written};
use berth_driver::Driver;
use berth_registry::Registry;
use berth_store::{Etcd, Term};
use berth_view::{Decider, View};
use futures_util::stream::BoxStream;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::output::note;

/// If etcd does not answer by then, the lease runs out instead.
const RESIGNING_PATIENCE: Duration = Duration::from_secs(2);

pub struct Candidacy {
    etcd: Option<Arc<Etcd>>,
    task: JoinHandle<()>,
    latest_term: watch::Receiver<Option<Term>>,
}

impl Candidacy {
    /// Each term starts from new deciders, as after a restart. `name` tells this server from the others.
    pub fn start(
        registry: Arc<Registry>,
        name: String,
        seed: u64,
        deciders: impl Fn() -> Vec<Box<dyn Decider>> + Send + Sync + 'static,
    ) -> Self {
        let (etcd, (terms, latest_term)) = (registry.store().etcd().cloned(), watch::channel(None));
        let task = tokio::spawn(async move {
            let Some(etcd) = registry.store().etcd() else {
                return drive(&registry, registry.clone(), deciders(), seed).await;
            };
            for number in 0.. {
                let term = etcd.lead(&name).await;
                terms.send_replace(Some(term.clone()));
                note("This server leads: it runs the controllers.");
                let client = Arc::new(Fenced { registry: registry.clone(), term: term.clone() });
                tokio::select! {
                    biased;
                    why = term.ended() => note(format_args!("This server no longer leads: {why}.")),
                    () = drive(&registry, client, deciders(), seed.wrapping_add(number)) => {}
                }
            }
        });
        Self { etcd, task, latest_term }
    }

    /// Waits for `stop` and hands the lead on. It fails sooner if this server can serve no more.
    pub async fn hold_until<T>(&self, stop: impl Future<Output = T>) -> Result<T> {
        let Some(etcd) = &self.etcd else { return Ok(stop.await) };
        let outcome = tokio::select! {
            value = stop => Ok(value),
            why = etcd.ended() => Err(anyhow!(why)),
        };
        self.task.abort();
        let term = self.latest_term.borrow().clone();
        if let Some(term) = term {
            tokio::time::timeout(RESIGNING_PATIENCE, term.resign()).await.ok();
        }
        outcome
    }
}

async fn drive(registry: &Registry, client: Arc<dyn Client>, deciders: Vec<Box<dyn Decider>>, seed: u64) {
    let (page, feed) = registry.store().feed();
    let build = || Driver::new(View::new(registry.kinds(), page.revision, page.items), deciders, seed);
    // For a large cluster this takes longer than a lease lasts, so the renewals must not wait behind it.
    let driver = if registry.store().etcd().is_some() { tokio::task::block_in_place(build) } else { build() };
    berth_driver::run(driver, feed, client, registry.clock().clone()).await;
}

struct Fenced {
    registry: Arc<Registry>,
    term: Term,
}

#[async_trait]
impl Client for Fenced {
    async fn get(&self, key: &Key) -> Result<Option<Arc<Object>>, Status> {
        self.registry.get(key).await
    }

    async fn write(&self, write: Write) -> Result<Written, Status> {
        self.term.fenced(self.registry.write(write)).await
    }

    async fn revision(&self) -> Result<Revision, Status> {
        self.registry.revision().await
    }

    fn follow(&self, query: Query) -> BoxStream<'static, Update> {
        self.registry.follow(query)
    }
}
