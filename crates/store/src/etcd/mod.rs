//! The backend that several servers share. Each keeps a whole copy, which only its one watch on etcd changes.

mod backup;
mod commit;
mod contact;
mod follow;
mod layout;
mod members;
mod space;
mod term;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::{Draft, Key};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::timeout;

use crate::{Backend, Cipher, CipherError, Commit, Error, OpenError, State};
use contact::{Asker, Contact};
use layout::{CHARTER, Charter, KEYS};
use members::PATIENCE;
pub use members::{Members, Tls};
pub use term::Term;
use wire::{Condition, Entries, Operation, Outcome, RANGE, Range, TRANSACT, Transaction};

pub struct Etcd {
    members: Members,
    cipher: Cipher,
    charter: Charter,
    state: Arc<State>,
    progress: watch::Sender<Progress>,
    contact: watch::Sender<Contact>,
    askers: mpsc::UnboundedSender<Asker>,
    /// Rung when etcd refuses a write for lack of space.
    full: Notify,
}

/// How far the copy has come, in etcd's revisions.
#[derive(Clone, Copy)]
struct Progress {
    seen: i64,
    /// When the present leader was elected, or 0.
    leader: i64,
    /// How often the copy has skipped changes that etcd had compacted.
    skips: u64,
}

pub async fn open(members: Members, cipher: Cipher, may_create: bool) -> Result<(Arc<State>, Arc<Etcd>), OpenError> {
    if may_create && Charter::read(&members).await?.0.is_none() {
        let charter = Charter { is_whole: true, ..Charter::default() };
        let create = Transaction::new(vec![Condition::written_at(CHARTER, 0)], vec![charter.put()]);
        members.ask::<Outcome>(TRANSACT, create).await.map_err(|fault| members.unusable(fault))?;
    }
    let contents = layout::read(&members, &cipher, Draft::at).await?;
    let (state, (askers, asked)) =
        (Arc::new(State::new(contents.revision, contents.objects)), mpsc::unbounded_channel());
    let etcd = Arc::new(Etcd {
        members,
        cipher,
        charter: contents.charter,
        state: state.clone(),
        progress: watch::Sender::new(Progress { seen: contents.read_at, leader: contents.leader, skips: 0 }),
        contact: watch::Sender::new(Contact::Good),
        askers,
        full: Notify::new(),
    });
    tokio::spawn(etcd.clone().follow());
    tokio::spawn(etcd.clone().keep_contact(asked));
    tokio::spawn(etcd.clone().relieve());
    let keys = if contents.has_outdated_keys { contents.keys } else { BTreeMap::new() };
    etcd.rewrite(keys, contents.outdated_objects).await.map_err(|error| etcd.members.unusable(error))?;
    Ok((state, etcd))
}

impl Etcd {
    /// One of the cluster's own keys. The first server to ask for it has its `offer` kept.
    pub async fn key(&self, name: &str, offer: &str) -> Result<String, OpenError> {
        let (path, members) = (format!("{KEYS}{name}"), &self.members);
        loop {
            let found: Entries = members.ask(RANGE, Range::of(&path)).await.map_err(|fault| members.unusable(fault))?;
            if let Some(entry) = found.entries.first() {
                return self.cipher.open_key(&entry.value).map_err(|reason| layout::unreadable(members, entry, reason));
            }
            let put = Operation::putting(&path, self.cipher.seal_key(offer).map_err(|error| members.unusable(error))?);
            let create = Transaction::new(vec![Condition::written_at(&path, 0)], vec![put]);
            members.ask::<Outcome>(TRANSACT, create).await.map_err(|fault| members.unusable(fault))?;
        }
    }

    /// For each member that this server was given, whether it answers with a quorum behind it.
    pub async fn health(&self) -> Vec<bool> {
        let asks = self
            .members
            .each()
            .map(|member| async move { member.call::<Entries>(RANGE, Range::of(CHARTER), PATIENCE / 3).await.is_ok() });
        futures_util::future::join_all(asks).await
    }

    /// Stores keys and objects as the cipher now would.
    async fn rewrite(&self, keys: BTreeMap<String, String>, objects: Vec<Key>) -> Result<(), Error> {
        for (name, pem) in keys {
            let put = Operation::putting(&format!("{KEYS}{name}"), self.cipher.seal_key(&pem)?);
            self.members
                .ask::<Outcome>(TRANSACT, Transaction::new(vec![self.charter.still_holds()], vec![put]))
                .await?;
        }
        for key in objects {
            while let Some(object) = self.state.get(&key) {
                let draft = self.cipher.open_object(&key.resource, &object.json())?;
                match self.commit(Commit { draft, expected: Some(object.revision), remove: false }).await {
                    Err(Error::Conflict) => {}
                    outcome => {
                        outcome?;
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether the copy reaches that revision of etcd's in time.
    async fn reaches(&self, revision: i64) -> bool {
        let mut progress = self.progress.subscribe();
        timeout(PATIENCE, progress.wait_for(|progress| progress.seen >= revision)).await.is_ok()
    }
}

impl From<CipherError> for Error {
    fn from(error: CipherError) -> Self {
        Self::Unavailable(error.to_string())
    }
}
