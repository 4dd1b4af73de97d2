//! A compare-and-swap as one etcd transaction.

use std::sync::Arc;

use async_trait::async_trait;
use berth_api::Object;

use super::Etcd;
use super::layout::{HEAD, LEADER, path_of};
use super::members::Fault;
use super::term::Fence;
use super::wire::{Condition, Operation, Outcome, Range, TRANSACT, Transaction};
use crate::{Backend, Commit, Error};

#[async_trait]
impl Backend for Etcd {
    async fn commit(&self, commit: Commit) -> Result<Arc<Object>, Error> {
        let fence = Fence::of_this_task();
        let outcome = self.swap(commit, fence.as_deref()).await;
        if let (Err(Error::Unknown(_)), Some(fence)) = (&outcome, fence) {
            // It could still land after the controllers have decided anew, unless the term ends first.
            fence.end("the outcome of one of its writes is unknown");
        }
        outcome
    }
}

impl Etcd {
    async fn swap(&self, commit: Commit, fence: Option<&Fence>) -> Result<Arc<Object>, Error> {
        let deposed = || Error::Unavailable("this server no longer leads".into());
        self.check_contact()?;
        if fence.is_some_and(|fence| !fence.stands(&self.progress.borrow())) {
            return Err(deposed());
        }
        let value = self.cipher.seal_object(&commit.draft)?;
        let mut outcome = self.transact(&commit, &value, fence).await;
        if commit.remove && matches!(outcome, Err(Fault::TooLarge)) {
            // It must be able to go, even if watchers are then shown the state before its last.
            outcome = self.transact(&commit, &[], fence).await;
        }
        let outcome = match outcome {
            Err(Fault::Full) => return Err(self.refused_for_space(&commit).await),
            outcome => outcome?,
        };
        if outcome.succeeded {
            // The write stands even if the copy is late, and no request is answered from a late copy.
            self.reaches(outcome.header.revision).await;
            return Ok(Arc::new(commit.draft.at(self.charter.revision(outcome.header.revision))));
        }
        let leader = outcome.answers.iter().find_map(|answer| answer.read.as_ref()).map(|read| read.modified(LEADER));
        if let Some(fence) = fence.filter(|fence| leader != Some(fence.elected)) {
            fence.end("its lease has run out");
            return Err(deposed());
        }
        // The loser must read the winner when it tries again.
        self.catch_up().await?;
        Err(Error::Conflict)
    }

    async fn transact(&self, commit: &Commit, value: &[u8], fence: Option<&Fence>) -> Result<Outcome, Fault> {
        let path = path_of(commit.draft.key());
        let expected = commit.expected.map_or(0, |revision| self.charter.in_etcd(revision));
        let mut transaction = Transaction::new(
            vec![self.charter.still_holds(), Condition::written_at(&path, expected)],
            match commit.remove {
                true => vec![Operation::putting(HEAD, value), Operation::deleting(Range::of(&path))],
                false => vec![Operation::putting(HEAD, []), Operation::putting(&path, value)],
            },
        );
        if let Some(fence) = fence {
            transaction.conditions.push(Condition::written_at(LEADER, fence.elected));
            transaction.otherwise.push(Operation::reading(Range::of(LEADER)));
        }
        self.members.tell(TRANSACT, transaction).await
    }

    /// etcd applies the write that takes it past its quota, and reports failure all the same.
    async fn refused_for_space(&self, commit: &Commit) -> Error {
        let is_current = self.catch_up().await.is_ok();
        self.full.notify_one();
        if is_current && self.state.get(commit.draft.key()).map(|object| object.revision) == commit.expected {
            Fault::Full.into()
        } else {
            Error::Unknown(format!("etcd: {}", Fault::Full))
        }
    }
}
