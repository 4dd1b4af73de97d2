//! Keeps the copy up with etcd, through one watch.

use std::sync::Arc;

use berth_api::{Draft, Key, Object};
use tokio::time::sleep;

use super::layout::{self, CHARTER, HEAD, LEADER, Place, ROOT};
use super::members::{Link, RETRY_PAUSE};
use super::wire::{Entry, Event, Range, WatchRequest, WatchedRange};
use super::{Etcd, Progress};
use crate::{CipherError, OpenError};

enum Break {
    Disconnected,
    Compacted,
    /// This server cannot go on.
    Fatal(OpenError),
}

impl Etcd {
    pub(super) async fn follow(self: Arc<Self>) {
        loop {
            let link = self.members.current();
            let cause = tokio::select! {
                cause = self.watch(&link) => cause,
                () = self.members.left(&link) => continue,
            };
            let outcome = match cause {
                Break::Disconnected => {
                    self.members.leave(&link);
                    Ok(())
                }
                Break::Compacted => self.skip_ahead().await,
                Break::Fatal(error) => Err(error),
            };
            if let Err(error) = outcome {
                return self.give_up(&error);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn watch(&self, link: &Link) -> Break {
        // It starts a revision early, since etcd omits a deletion at exactly the revision that it has compacted.
        let (Range { key, end, .. }, start) = (Range::under(ROOT), self.progress.borrow().seen);
        let Ok(mut stream) = link.watch(WatchRequest { create: WatchedRange { key, end, start } }).await else {
            return Break::Disconnected;
        };
        loop {
            match stream.message().await {
                Ok(Some(batch)) if batch.compacted != 0 => return Break::Compacted,
                Ok(Some(batch)) if !batch.canceled => {
                    if let Err(error) = self.apply(&batch.events) {
                        return Break::Fatal(error);
                    }
                }
                _ => return Break::Disconnected,
            }
        }
    }

    /// etcd never divides a transaction's events between batches.
    fn apply(&self, events: &[Event]) -> Result<(), OpenError> {
        let mut progress = *self.progress.borrow();
        let (start, mut head, mut writes) = (progress.seen, None, Vec::new());
        for event @ Event { is_deletion, entry } in events.iter().filter(|event| event.entry.modified > start) {
            let unreadable = |reason| layout::unreadable(&self.members, entry, reason);
            match Place::of(entry) {
                Place::Object(key) => {
                    let object = self.object_of(&key, event, head).map_err(unreadable)?;
                    writes.extend(object.map(|object| (object, *is_deletion)));
                }
                // A server that lacks a new encryption key must stop before it writes another Secret without.
                Place::ClusterKey(_) => drop(self.cipher.open_key(&entry.value).map_err(unreadable)?),
                Place::Other(CHARTER) => return Err(self.replaced()),
                Place::Other(HEAD) => head = Some(entry),
                Place::Other(LEADER) => progress.leader = if *is_deletion { 0 } else { entry.modified },
                Place::Other(_) => {}
            }
            progress.seen = entry.modified;
        }
        self.state.publish(writes);
        self.progress.send_replace(progress);
        Ok(())
    }

    fn object_of(&self, key: &Key, event: &Event, head: Option<&Entry>) -> Result<Option<Arc<Object>>, CipherError> {
        let entry = &event.entry;
        let last = head.filter(|head| head.modified == entry.modified && !head.value.is_empty());
        let draft = match (event.is_deletion, last) {
            (false, _) => Some(layout::open_object(&self.cipher, key, &entry.value)),
            (true, Some(last)) => Some(layout::open_object(&self.cipher, key, &last.value)),
            (true, None) => self.state.get(key).map(|known| self.cipher.open_object(&key.resource, &known.json())),
        };
        Ok(draft.transpose()?.map(|draft| Arc::new(draft.at(self.charter.revision(entry.modified)))))
    }

    async fn skip_ahead(&self) -> Result<(), OpenError> {
        let contents = match layout::read(&self.members, &self.cipher, Draft::at).await {
            Ok(contents) if contents.charter.written == self.charter.written => contents,
            Ok(_) | Err(OpenError::Empty { .. }) => return Err(self.replaced()),
            // The next watch is refused as the last one was, which leads here again.
            Err(OpenError::Unusable { .. }) => return Ok(()),
            Err(error) => return Err(error),
        };
        if contents.revision > self.state.revision() {
            tracing::warn!("etcd has compacted changes that this server had not seen, so it has read everything again");
            // First, since the controllers must not act on a difference that comes out of order.
            self.progress.send_modify(|progress| progress.skips += 1);
        }
        self.state.skip_to(contents.revision, contents.objects);
        let (seen, leader) = (contents.read_at, contents.leader);
        self.progress.send_modify(|progress| *progress = Progress { seen, leader, ..*progress });
        Ok(())
    }

    pub(super) fn replaced(&self) -> OpenError {
        self.members.unusable("its data has been replaced while this server ran; start the server again")
    }
}
