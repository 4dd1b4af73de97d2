//! What the parts of one running agent share.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use berth_api::{Key, Notice, Object, Time};
use berth_lifecycle::Gauge;
use tokio::sync::watch;

use crate::roster::Roster;
use crate::services::Services;
use crate::{Agent, COMPONENT};

const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
const READ_PATIENCE: Duration = Duration::from_secs(5);

pub struct Site {
    agent: Arc<Agent>,
    pub roster: Roster,
    pub services: Services,
    /// What the node is short of.
    pub pressure: watch::Sender<Vec<Gauge>>,
    /// Whether the images that the Node lists may be out of date.
    pub has_new_images: AtomicBool,
}

impl Deref for Site {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.agent
    }
}

impl Site {
    pub fn new(agent: Arc<Agent>) -> Arc<Self> {
        let (roster, services, pressure) = Default::default();
        Arc::new(Self { agent, roster, services, pressure, has_new_images: true.into() })
    }

    /// Nothing waits for an Event.
    pub fn report(&self, notice: Notice) {
        let (client, now) = (self.client.clone(), self.clock.now());
        tokio::spawn(async move { notice.record(client.as_ref(), COMPONENT, now).await });
    }

    pub async fn sleep_until(&self, time: Time) {
        while time > self.clock.now() {
            tokio::time::sleep(time.since(self.clock.now()).min(LONGEST_SLEEP)).await;
        }
    }

    /// Reads what a pod refers to. Without the API, its last answer stands in, so that containers can still restart.
    pub async fn read_for(&self, pod_uid: &str, key: &Key) -> Result<Option<Arc<Object>>, String> {
        let why = match tokio::time::timeout(READ_PATIENCE, self.client.get(key)).await {
            Ok(Ok(found)) => {
                self.roster.remember(pod_uid, key, found.clone());
                return Ok(found);
            }
            Ok(Err(status)) => status.to_string(),
            Err(_) => "the API does not answer".into(),
        };
        self.roster.recall(pod_uid, key).ok_or_else(|| format!("cannot read {key}: {why}"))
    }
}
