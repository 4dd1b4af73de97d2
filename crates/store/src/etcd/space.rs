//! Keeps etcd small, and gets it going again when it has reached its quota.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Etcd;
use super::members::{Fault, LONG_PATIENCE};
use super::wire::{ALARM, ALARM_DISARM, ALARM_NO_SPACE, AlarmRequest, Alarms, COMPACT, Compaction, DEFRAGMENT};

/// Watches are served from the servers' memory, so etcd's history only has to bridge a lost connection.
const HISTORY: Duration = Duration::from_secs(60);
const RELIEF_PAUSE: Duration = Duration::from_secs(5);

impl Etcd {
    /// The leader's job.
    pub(super) async fn keep_compacting(&self) -> Infallible {
        let mut compacted = 0;
        loop {
            let revision = self.progress.borrow().seen;
            sleep(HISTORY).await;
            if revision > compacted && self.compact(revision).await.is_ok() {
                compacted = revision;
            }
        }
    }

    /// Every server's job, since none can be elected while etcd is full.
    pub(super) async fn relieve(self: Arc<Self>) {
        let mut shrunk_at = 0;
        loop {
            self.full.notified().await;
            if let Err(fault) = self.make_room(&mut shrunk_at).await {
                tracing::error!("cannot make room in {}: {fault}", self.members);
            }
            sleep(RELIEF_PAUSE).await;
        }
    }

    /// If it is still too full, etcd raises the alarm again at the next write.
    async fn make_room(&self, shrunk_at: &mut i64) -> Result<(), Fault> {
        let Alarms { mut alarms } = self.members.ask(ALARM, AlarmRequest::default()).await?;
        alarms.retain(|alarm| alarm.kind == ALARM_NO_SPACE);
        let revision = self.progress.borrow().seen;
        if !alarms.is_empty() && revision > *shrunk_at {
            tracing::warn!("{} has reached its quota, so its history is compacted and its files shrunk", self.members);
            self.compact(revision).await?;
            // One at a time, since a member answers nothing meanwhile.
            for member in self.members.each() {
                if let Err(fault) = member.call::<()>(DEFRAGMENT, (), LONG_PATIENCE).await {
                    tracing::warn!("cannot defragment a member of etcd: {fault}");
                }
            }
            *shrunk_at = revision;
        }
        for alarm in alarms {
            let disarm = AlarmRequest { action: ALARM_DISARM, member: alarm.member, kind: alarm.kind };
            self.members.ask::<()>(ALARM, disarm).await?;
        }
        Ok(())
    }

    async fn compact(&self, revision: i64) -> Result<(), Fault> {
        match self.members.current().call(COMPACT, Compaction { revision, waits: true }, LONG_PATIENCE).await {
            Err(Fault::Compacted) => Ok(()),
            outcome => outcome,
        }
    }
}
