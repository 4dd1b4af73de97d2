//! The way from a client to the server, which breaks when the server is down or the client's node is cut off.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_api::resource::{EVENTS, LEASES, PODS};
use berth_api::{Action, Client, JsonExt, Key, Object, Query, Reason, Revision, Status, Update, Write, Written};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::Fault;
use crate::host::Host;
use crate::server::{Address, Server};
use crate::stage::Stage;

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Link {
    stage: Arc<Stage>,
    address: Address,
    /// Set for an agent's link.
    host: Option<Arc<Host>>,
}

impl Link {
    pub fn new(stage: Arc<Stage>, address: Address, host: Option<Arc<Host>>) -> Self {
        Self { stage, address, host }
    }

    fn connect(&self) -> Result<Server, Status> {
        let server = self.address.lock().clone();
        if server.process.has_crashed() || self.host.as_ref().is_some_and(|host| host.is_cut_off()) {
            return Err(Reason::ServiceUnavailable.because("the server cannot be reached"));
        }
        Ok(server)
    }

    /// Ends when the connection breaks or nobody listens.
    async fn relay(&self, query: &Query, listener: &UnboundedSender<Update>) -> Option<()> {
        let server = self.connect().ok()?;
        // The store's own watches wake in a random order.
        let (_, mut changes) = self.stage.store.feed();
        listener.send(Update::Reset(self.stage.store.list(query).items)).ok()?;
        loop {
            // The connections of a process that dies are closed at once, not at its next message.
            let change = tokio::select! {
                biased;
                () = server.process.until_crashed() => return None,
                change = changes.recv() => change?,
            };
            if change.object.key.resource != query.resource || !change.states().any(|it| query.matches(it)) {
                continue;
            }
            self.stage.maybe_stall(Fault::LateView, &change.object.key).await;
            self.connect().ok().filter(|_| !server.process.has_crashed())?;
            let is_present = !change.removed && query.matches(&change.object);
            listener.send(if is_present { Update::Put(change.object) } else { Update::Removed(change.object) }).ok()?;
        }
    }
}

#[async_trait]
impl Client for Link {
    async fn get(&self, key: &Key) -> Result<Option<Arc<Object>>, Status> {
        self.connect()?.registry.get(key).await
    }

    async fn write(&self, write: Write) -> Result<Written, Status> {
        self.stage.step(&write.key).map_err(|why| Reason::InternalError.because(why))?;
        if write.key.resource != LEASES {
            *self.stage.last_write.lock() = (self.stage.now(), write.key.clone());
        }
        match (write.key.resource.as_str(), &write.action, &self.host) {
            // Nothing decides by Events, and they would be a third of all writes.
            (EVENTS, Action::Create(event), _) => {
                if event["type"] == "Warning" {
                    self.stage.note(format!("{}: {}", event["involvedObject"]["name"].text(), event["message"].text()));
                }
                return Err(Reason::Forbidden.because("a simulation keeps no Events"));
            }
            (PODS, Action::Delete(options), Some(host)) => {
                host.check_release(&write.key, options.preconditions.uid.as_deref().unwrap_or_default());
            }
            _ => {}
        }
        // A request that was sent goes on when its sender dies.
        let registry = self.connect()?.registry;
        let request = tokio::spawn(async move { registry.write(write).await });
        if let Some(host) = &self.host {
            host.maybe_crash().await;
        }
        request.await.unwrap_or_else(|error| {
            self.stage.require(Err(format!("the registry failed: {error}")));
            Err(Reason::InternalError.because(error.to_string()))
        })
    }

    async fn revision(&self) -> Result<Revision, Status> {
        self.connect()?.registry.revision().await
    }

    fn follow(&self, query: Query) -> BoxStream<'static, Update> {
        let (link, (sender, mut receiver)) = (self.clone(), unbounded_channel());
        tokio::spawn(async move {
            while !sender.is_closed() {
                link.relay(&query, &sender).await;
                tokio::time::sleep(RECONNECT_PAUSE).await;
            }
        });
        stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
    }
}
