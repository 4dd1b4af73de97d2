//! Whether the copy is current. One read of etcd's quorum serves all who asked before it began.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::Etcd;
use super::layout::{CHARTER, META};
use super::members::RETRY_PAUSE;
use super::wire::{Entries, RANGE, Range};
use crate::{Error, OpenError};

/// A silent member looks like a quiet cluster, so a server that nobody asks checks by itself.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

pub type Asker = oneshot::Sender<()>;

#[derive(PartialEq)]
pub enum Contact {
    Good,
    Lost,
    /// For good, and why.
    Ended(String),
}

impl Etcd {
    pub(crate) async fn catch_up(&self) -> Result<(), Error> {
        self.check_contact()?;
        let (asker, answer) = oneshot::channel();
        self.askers.send(asker).ok();
        tokio::select! {
            answer = answer => answer.map_err(|_| no_contact()),
            () = self.cut_off() => Err(no_contact()),
        }
    }

    /// Does not wait: it tells how the latest check went.
    pub fn check_contact(&self) -> Result<(), Error> {
        if *self.contact.borrow() == Contact::Good { Ok(()) } else { Err(no_contact()) }
    }

    pub(crate) async fn cut_off(&self) {
        self.contact.subscribe().wait_for(|contact| *contact != Contact::Good).await.ok();
    }

    /// Waits until this server can never be current again, and says why.
    pub async fn ended(&self) -> String {
        let mut contact = self.contact.subscribe();
        loop {
            if let Contact::Ended(why) = &*contact.borrow_and_update() {
                return why.clone();
            }
            contact.changed().await.ok();
        }
    }

    pub(super) fn give_up(&self, error: &OpenError) {
        self.contact.send_replace(Contact::Ended(error.to_string()));
    }

    pub(super) async fn keep_contact(self: Arc<Self>, mut asked: mpsc::UnboundedReceiver<Asker>) {
        while !matches!(*self.contact.borrow(), Contact::Ended(_)) {
            let mut askers = Vec::new();
            match self.check_contact() {
                Ok(()) => drop(timeout(CHECK_INTERVAL, asked.recv_many(&mut askers, usize::MAX)).await),
                Err(_) => sleep(RETRY_PAUSE).await,
            }
            let outcome = self.check().await;
            self.contact.send_if_modified(|contact| {
                *contact = match (&*contact, &outcome) {
                    (Contact::Good, Err(error)) => {
                        tracing::error!("{error}; requests are refused until that is over");
                        Contact::Lost
                    }
                    (Contact::Lost, Ok(())) => {
                        tracing::warn!("{} answers again", self.members);
                        Contact::Good
                    }
                    _ => return false,
                };
                true
            });
            if outcome.is_ok() {
                askers.into_iter().for_each(|asker| asker.send(()).unwrap_or_default());
            }
        }
    }

    async fn check(&self) -> Result<(), OpenError> {
        let seen = self.progress.borrow().seen;
        let meta = self.members.ask(RANGE, Range { keys_only: true, ..Range::under(META) }).await;
        let meta: Entries = meta.map_err(|fault| self.members.unusable(fault))?;
        if meta.modified(CHARTER) != self.charter.written || meta.header.revision < seen {
            self.give_up(&self.replaced());
            return Err(self.replaced());
        }
        let link = self.members.current();
        if self.reaches(meta.entries.iter().map(|entry| entry.modified).max().unwrap_or(0)).await {
            return Ok(());
        }
        self.members.leave(&link);
        Err(self.members.unusable("its changes are slow to arrive"))
    }
}

/// Anyone may be told this, so the addresses are left to the log.
fn no_contact() -> Error {
    Error::Unavailable("etcd is unreachable from this server or has no quorum; the server's log says more".into())
}
