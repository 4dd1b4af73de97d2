//! The control plane: a registry, and the driver with every decider. A restart keeps nothing but the store.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_api::{Change, Object};
use berth_driver::Driver;
use berth_registry::Registry;
use berth_store::{Backend, Commit, Error};
use berth_view::{Decider, View};
use parking_lot::Mutex;
use tokio::sync::mpsc::unbounded_channel;

use crate::demand::Meter;
use crate::invariants::Watched;
use crate::link::Link;
use crate::process::Process;
use crate::stage::Stage;
use crate::{Cloud, Fault};

/// One run of the server, from its start to its crash.
#[derive(Clone)]
pub struct Server {
    pub registry: Arc<Registry>,
    pub process: Arc<Process>,
}

/// Where clients find the latest server.
pub type Address = Arc<Mutex<Server>>;

pub fn start(stage: Arc<Stage>, node_grace: Duration) -> Address {
    let address = Arc::new(Mutex::new(Server::new(&stage)));
    let latest = address.clone();
    tokio::spawn(async move {
        loop {
            let server = latest.lock().clone();
            // Writes that are in flight at a crash must not reach the next server.
            let own = Arc::new(Mutex::new(server.clone()));
            let mut deciders = deciders(&stage, node_grace);
            deciders.extend(Cloud::new(stage.clone(), latest.clone(), node_grace / 4).deciders(own.clone()));
            server.process.run(&stage, drive(stage.clone(), own, deciders)).await;
            *latest.lock() = Server::new(&stage);
        }
    });
    address
}

/// The list that `berth up` runs, so a new controller is simulated without a change here.
fn deciders(stage: &Arc<Stage>, node_grace: Duration) -> Vec<Box<dyn Decider>> {
    let usage = Arc::new(Meter(stage.clone()));
    let mut deciders =
        berth_controllers::all(berth_controllers::Settings { node_grace, authority_pem: "none".into(), usage });
    deciders.extend(berth_pools::all(berth_pools::Settings::default()));
    deciders.push(Box::new(berth_scheduler::Scheduler::default()));
    deciders
}

impl Server {
    fn new(stage: &Arc<Stage>) -> Self {
        let process = Arc::new(Process::default());
        let store = stage.store.wrapped(|real| Arc::new(Disk { real, stage: stage.clone(), process: process.clone() }));
        Self { registry: Arc::new(Registry::new(store, stage.clock.clone(), stage.seed())), process }
    }
}

/// Runs deciders on a view that may lag, for ever.
pub async fn drive(stage: Arc<Stage>, address: Address, deciders: Vec<Box<dyn Decider>>) {
    let ((page, mut changes), kinds) = (stage.store.feed(), address.lock().registry.kinds());
    let deciders = deciders.into_iter().map(|decider| Watched::boxed(decider, stage.clone())).collect();
    let driver = Driver::new(View::new(kinds, page.revision, page.items), deciders, stage.seed());
    let (sender, feed) = unbounded_channel();
    let relay = async {
        while let Some(change) = changes.recv().await {
            stage.maybe_stall(Fault::LateView, &"a driver").await;
            sender.send(change).ok();
        }
    };
    let link = Arc::new(Link::new(stage.clone(), address, None));
    tokio::join!(relay, berth_driver::run(driver, feed, link, stage.clock.clone()));
}

struct Disk {
    real: Arc<dyn Backend>,
    stage: Arc<Stage>,
    process: Arc<Process>,
}

#[async_trait]
impl Backend for Disk {
    async fn commit(&self, commit: Commit) -> Result<Arc<Object>, Error> {
        let (stage, key, removed) = (&self.stage, commit.draft.key().clone(), commit.remove);
        let failure = || Err(Error::Unavailable("a simulated fault".into()));
        stage.jitter(1..=4).await;
        stage.maybe_stall(Fault::SlowWrite, &key).await;
        if self.process.has_crashed() || stage.strike(Fault::FailedWrite, &key).is_some() {
            return failure();
        }
        let previous = stage.store.get(&key);
        let object = self.real.commit(commit).await?;
        stage.committed(Change { object: object.clone(), previous, removed });
        if let Some(until) = stage.strike(Fault::ServerRestart, &"the server") {
            self.process.crash(until);
        }
        let is_unknown = stage.strike(Fault::UnknownOutcome, &key).is_some();
        stage.jitter(0..=2).await;
        if is_unknown || self.process.has_crashed() { failure() } else { Ok(object) }
    }
}
