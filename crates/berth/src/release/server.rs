//! A server's part in an upgrade: it reports what it runs, and switches when the ClusterVersion gives it the turn.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use berth_api::resource::{CLUSTER_VERSIONS, LEASES};
use berth_api::{Client, JsonExt, Key, Query, Write, hashed_suffix};
use berth_registry::Registry;
use berth_upgrade::{Failure, ServerReport, Turn, version_key};
use futures_util::StreamExt;

use super::Executable;

const RENEWAL: Duration = Duration::from_secs(5);

struct Attendant {
    executable: Arc<Executable>,
    registry: Arc<Registry>,
    report: ServerReport,
}

/// It runs until the runtime ends. `node` is the one in this process.
pub fn attend(executable: &Arc<Executable>, registry: &Arc<Registry>, node: Option<String>) {
    executable.show_pulse(registry.clone(), Key::namespace("kube-system"));
    let report = ServerReport {
        name: format!("{}:{}", berth_node::host_name(), executable.data.path().display()),
        node,
        allows_upgrades: executable.flags.allow_upgrades,
        running: executable.running.clone(),
        is_switching: executable.is_on_trial(),
        failure: None,
    };
    tokio::spawn(Attendant { executable: executable.clone(), registry: registry.clone(), report }.run());
}

impl Attendant {
    async fn run(mut self) {
        let mut changes = self.registry.follow(Query::all(CLUSTER_VERSIONS));
        changes.next().await;
        loop {
            let is_busy = self.step().await.unwrap_or_else(|error| {
                tracing::warn!("cannot report this server's executable, and will try again: {error:#}");
                true
            });
            tokio::select! {
                _ = changes.next() => {}
                () = tokio::time::sleep(RENEWAL), if is_busy => {}
            }
        }
    }

    /// Returns whether any server is behind.
    async fn step(&mut self) -> Result<bool> {
        let store = self.registry.store().clone();
        let version = store.get(&version_key()).map(|version| version.content()).unwrap_or_default();
        let (turn, is_alone) = (Turn::in_status(&version["status"]), store.etcd().is_none());
        // One of several must be known before it is needed, or an upgrade could end without it.
        if turn.image.is_empty() && is_alone {
            return Ok(false);
        }
        let key = self.key()?;
        let leases = store.list(&Query { namespace: key.namespace.clone(), ..Query::all(LEASES) }).items;
        let others: Vec<_> = leases.iter().filter(|it| it.key != key && ServerReport::is_key(&it.key)).collect();
        // They came with a backup.
        for lease in others.iter().filter(|_| is_alone) {
            self.registry.write(Write::delete(lease)).await.ok();
        }
        let is_behind = |report: &ServerReport| !turn.image.is_empty() && report.is_behind(&turn.image);
        let is_busy =
            is_behind(&self.report) || others.iter().filter_map(|it| ServerReport::of(it)).any(|it| is_behind(&it));

        let attempt = version["status"]["history"][0]["startedTime"].text();
        if turn.server == key.name && is_behind(&self.report) && !self.executable.is_on_trial() {
            let outcome = match self.executable.check_not_failed(&turn.image, attempt) {
                Ok(()) => self.while_reporting(&key, self.executable.stage(&turn.image)).await,
                failed => failed,
            };
            self.report.failure =
                outcome.as_ref().err().map(|why| Failure { image: turn.image.clone(), why: format!("{why:#}") });
            if outcome.is_ok() {
                self.report.is_switching = true;
                let claimed = self.publish(&key, true).await;
                // Read after the claim is stored: if the turn is taken back later than this, the next server waits.
                let latest = store.get(&version_key()).map(|version| Turn::in_status(&version.content()["status"]));
                if claimed.is_ok() && latest.as_ref() == Some(&turn) {
                    return self.executable.try_out(&turn.image, attempt).await;
                }
                self.report.is_switching = false;
            }
        }
        self.publish(&key, is_busy).await.map(|()| is_busy)
    }

    fn key(&self) -> Result<Key> {
        let unique = format!("{} {}", self.report.name, self.registry.clock().now().precise());
        Ok(ServerReport::key(
            self.executable.data.read_or_create("server-id", || Ok(hashed_suffix(unique, 10)))?.trim(),
        ))
    }

    async fn while_reporting<T>(&self, key: &Key, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(RENEWAL, &mut work).await {
                Ok(outcome) => return outcome,
                Err(_) => drop(self.publish(key, true).await),
            }
        }
    }

    async fn publish(&self, key: &Key, must_renew: bool) -> Result<()> {
        let now = self.registry.clock().now();
        let is_fresh = |lease: &berth_api::Object| {
            berth_api::Time::of(&lease.content()["spec"]["renewTime"]).is_some_and(|time| now.since(time) < RENEWAL / 2)
        };
        let write = match self.registry.store().get(key) {
            Some(lease)
                if ServerReport::of(&lease).as_ref() == Some(&self.report) && (!must_renew || is_fresh(&lease)) =>
            {
                return Ok(());
            }
            Some(lease) => Write::amend(&lease, self.report.to_lease(now)),
            None => Write::create(key.clone(), self.report.to_lease(now)),
        };
        self.registry.write(write).await.map(drop).map_err(|status| anyhow!("{status}"))
    }
}
