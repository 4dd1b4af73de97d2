//! Which server leads. A term is a key on a lease, and etcd checks that key in each of the leader's transactions.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::layout::LEADER;
use super::members::Fault;
use super::wire::{
    Condition, GRANT, Grant, Lease, LeaseId, Operation, Outcome, Put, RENEW, REVOKE, TRANSACT, Transaction,
};
use super::{Etcd, Progress};

/// How long a dead leader holds up the controllers. Safety does not depend on it.
pub const LEASE_SECONDS: i64 = 4;
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const CAMPAIGN_PAUSE: Duration = Duration::from_millis(500);

tokio::task_local! {
    /// Ambient, so that it also covers what admission writes on a controller's behalf.
    static FENCE: Arc<Fence>;
}

#[derive(Clone)]
pub struct Term {
    etcd: Arc<Etcd>,
    lease: i64,
    fence: Arc<Fence>,
}

pub struct Fence {
    /// When the leader's key was written.
    pub elected: i64,
    skips: u64,
    /// Why the term is over, once it is.
    ended: watch::Sender<Option<&'static str>>,
}

impl Fence {
    pub fn of_this_task() -> Option<Arc<Self>> {
        FENCE.try_with(Arc::clone).ok()
    }

    pub(super) fn stands(&self, progress: &Progress) -> bool {
        self.ended.borrow().is_none() && progress.skips == self.skips
    }

    pub fn end(&self, why: &'static str) {
        self.ended.send_modify(|ended| *ended = ended.or(Some(why)));
    }
}

impl Etcd {
    /// Waits until this server leads, and its copy has all that earlier leaders wrote. `name` is for people to read.
    pub async fn lead(self: &Arc<Self>, name: &str) -> Term {
        loop {
            self.progress.subscribe().wait_for(|progress| progress.leader == 0).await.ok();
            match self.campaign(name).await {
                Ok(Some(term)) => return term,
                Err(Fault::Full) => self.full.notify_one(),
                Ok(None) | Err(_) => {}
            }
            sleep(CAMPAIGN_PAUSE).await;
        }
    }

    /// A lease that comes to nothing is left to run out.
    async fn campaign(self: &Arc<Self>, name: &str) -> Result<Option<Term>, Fault> {
        let Lease { id: lease, .. } = self.members.ask(GRANT, Grant { seconds: LEASE_SECONDS }).await?;
        let put = Some(Put { key: LEADER.into(), value: name.into(), lease });
        let conditions = vec![self.charter.still_holds(), Condition::written_at(LEADER, 0)];
        let claim = Transaction::new(conditions, vec![Operation { put, ..Operation::default() }]);
        let Outcome { header, succeeded, .. } = self.members.ask(TRANSACT, claim).await?;
        if !succeeded || !self.reaches(header.revision).await {
            return Ok(None);
        }
        let fence =
            Fence { elected: header.revision, skips: self.progress.borrow().skips, ended: watch::Sender::new(None) };
        let term = Term { etcd: self.clone(), lease, fence: Arc::new(fence) };
        tokio::spawn(term.clone().hold());
        Ok(Some(term))
    }
}

impl Term {
    /// Runs `work` so that whatever it commits lands only while this term lasts.
    pub async fn fenced<T>(&self, work: impl Future<Output = T>) -> T {
        FENCE.scope(self.fence.clone(), work).await
    }

    /// Waits until the term is over, and says why.
    pub async fn ended(&self) -> &'static str {
        self.fence.ended.subscribe().wait_for(Option::is_some).await.ok().and_then(|why| *why).unwrap_or_default()
    }

    /// Lets the next leader start without waiting for the lease.
    pub async fn resign(&self) {
        self.fence.end("it has resigned");
        self.etcd.members.ask::<()>(REVOKE, LeaseId { id: self.lease }).await.ok();
    }

    async fn hold(self) {
        let (etcd, fence) = (&self.etcd, &self.fence);
        let (mut leaders, mut skips) = (etcd.progress.subscribe(), etcd.progress.subscribe());
        let why = tokio::select! {
            why = self.ended() => why,
            () = self.renew() => "its lease has run out",
            _ = leaders.wait_for(|progress| progress.leader != fence.elected) => "its lease has run out",
            _ = skips.wait_for(|progress| progress.skips != fence.skips) => "it had to read everything again",
            () = etcd.cut_off() => "it is cut off from etcd",
            never = etcd.keep_compacting() => match never {},
        };
        fence.end(why);
        self.resign().await;
    }

    /// Returns once etcd no longer knows the lease.
    async fn renew(&self) {
        while !matches!(self.etcd.members.ask(RENEW, LeaseId { id: self.lease }).await, Ok(Lease { seconds: ..=0, .. }))
        {
            sleep(RENEWAL_INTERVAL).await;
        }
    }
}
