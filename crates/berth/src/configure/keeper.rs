//! Follows the Node, does what its pool asks, and answers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use berth_api::resource::{MACHINE_CONFIGS, NODES};
use berth_api::{Client, FieldSelector, Key, Object, Query, Status, Update};
use berth_pools::config::Config;
use berth_pools::{Check, Duty, Finish, Notes};
use futures_util::{FutureExt, StreamExt};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep, timeout};

use super::attempt::{Attempt, Stage};
use super::commands::{Commands, Environment, boot_id};
use super::record::Record;
use super::root::Root;
use super::{Executable, RETRY_PAUSE};
use crate::data_dir::DataDir;
use crate::output::note;

/// What stood in a config's way may have been put right.
const RECHECK_PAUSE: Duration = Duration::from_secs(10);
/// A config can cut a node off, and then nobody could send it a better one.
const CONTACT_PATIENCE: Duration = Duration::from_secs(300);

pub struct Keeper {
    pub client: Arc<dyn Client>,
    pub node: Key,
    pub data: DataDir,
    pub root: Root,
    pub commands: Commands,
    pub executable: Arc<dyn Executable>,
    pub record: Record,
    /// When the proposed config was last checked.
    pub checked: Option<Instant>,
}

impl Keeper {
    pub async fn run(mut self) {
        self.carry_on().await;
        let fields = FieldSelector::default().and_name(&self.node.name);
        let (mut updates, mut node) = (self.client.follow(Query { fields, ..Query::all(NODES) }), None);
        let mut pause = Duration::MAX;
        loop {
            let mut update = match timeout(pause, updates.next()).await {
                Ok(None) => return,
                update => update.ok().flatten(),
            };
            while let Some(latest) = update {
                node = match latest {
                    Update::Reset(nodes) => nodes.into_iter().next(),
                    Update::Put(node) => Some(node),
                    Update::Removed(_) => None,
                };
                update = updates.next().now_or_never().flatten();
            }
            let Some(node) = &node else { continue };
            pause = match self.answer(node).await {
                Ok(()) if self.record.report.check.refusal.is_some() => RECHECK_PAUSE,
                Ok(()) => Duration::MAX,
                Err(status) if status.is_race() => RETRY_PAUSE,
                Err(status) => {
                    tracing::warn!("cannot take part in the roll-out, and will try again: {status}");
                    RECHECK_PAUSE / 2
                }
            };
        }
    }

    async fn answer(&mut self, node: &Object) -> Result<(), Status> {
        let (notes, check) = (Notes::of(node), &mut self.record.report.check);
        let is_due = check.refusal.is_some() && self.checked.is_some_and(|time| time.elapsed() >= RECHECK_PAUSE);
        if is_due || check.config != notes.proposed {
            *check = Check::default();
        }
        match self.record.report.duty(&notes) {
            None => {}
            Some(Duty::Check { config }) => {
                let refusal = self.plan(&config, "").await?.err().map(|error| format!("{error:#}"));
                (self.record.report.check, self.checked) = (Check { config, refusal }, Some(Instant::now()));
            }
            Some(Duty::Apply { config, turn }) => {
                // What is followed may come from the node's journal, and be long past.
                if self.client.get(&self.node).await?.is_none_or(|latest| latest.revision != node.revision) {
                    return Err(Status::conflict(&self.node, "it has changed"));
                }
                match self.plan(&config, &turn).await? {
                    Ok(attempt) => {
                        note(format_args!("Applying {config}."));
                        self.record.begin(attempt, &self.root);
                    }
                    Err(error) => {
                        let (failure, finish) =
                            (format!("{config} was not applied: {error:#}"), &mut self.record.report.finish);
                        *finish = Finish { turn, failure: Some(failure), is_broken: finish.is_broken };
                    }
                }
                self.save().await;
                self.carry_on().await;
            }
        }
        let Some(write) = self.record.report.publish(node, &notes) else { return Ok(()) };
        self.client.write(write).await.map(drop)
    }

    /// The outer error is the cluster's, and passes. The inner one is the config's.
    async fn plan(&self, name: &str, turn: &str) -> Result<Result<Attempt>, Status> {
        let key = Key::new(MACHINE_CONFIGS, "", name);
        let object = match self.client.get(&key).await? {
            Some(object) => object,
            None if turn.is_empty() => return Err(Status::not_found(&key)),
            None => return Ok(Err(anyhow!("it has been deleted"))),
        };
        let plan = async {
            let config = Config::parse(&object.content()["spec"]).map_err(|faults| anyhow!(faults.join("; ")))?;
            if let Some(release) = &config.release {
                self.executable.prepare(release).await.with_context(|| format!("release {release}"))?;
            }
            block_in_place(|| Attempt::plan(name, turn, &config, &self.root, &self.record.originals))
        };
        Ok(plan.await)
    }

    /// Brings the attempt to its end, which takes no word from the pool.
    async fn carry_on(&mut self) {
        while let Some(attempt) = &mut self.record.attempt {
            let stage = attempt.stage.clone();
            if stage == Stage::Restart {
                attempt.stage = Stage::Restarting(boot_id());
                self.save().await;
            }
            let outcome = self.carry_out(stage).await;
            if let Err(error) = &outcome {
                tracing::warn!("machine configuration: {error:#}");
            }
            self.record.advance(outcome, &self.root);
            self.save().await;
        }
    }

    async fn carry_out(&self, stage: Stage) -> Result<()> {
        let Some(attempt) = &self.record.attempt else { return Ok(()) };
        let goes_back = attempt.failure.is_some();
        let environment: Environment = [
            ("BERTH_CONFIG", if goes_back { self.record.report.current.to_string() } else { attempt.config.clone() }),
            ("BERTH_ROOT", self.root.path().to_string_lossy().into()),
            ("BERTH_CHANGED", attempt.changed_paths().join("\n")),
            ("BERTH_ROLLBACK", goes_back.to_string()),
        ];
        match stage {
            Stage::Write => block_in_place(|| attempt.write(&self.root)),
            Stage::Switch if attempt.release.is_none() && self.record.release.is_none() => Ok(()),
            Stage::Switch if goes_back => {
                self.executable.switch(self.record.release.as_deref(), &format!("{}-back", attempt.turn)).await
            }
            Stage::Switch => self.executable.switch(attempt.release.as_deref(), &attempt.turn).await,
            Stage::Restarting(boot) if !self.commands.reboots() || boot != boot_id() => Ok(()),
            Stage::Restart | Stage::Restarting(_) => self.commands.restart(&environment).await,
            Stage::Verify => {
                block_in_place(|| attempt.verify(&self.root))?;
                self.commands.verify(&environment).await?;
                if goes_back { Ok(()) } else { self.reach_cluster().await }
            }
        }
    }

    async fn reach_cluster(&self) -> Result<()> {
        let deadline = Instant::now() + CONTACT_PATIENCE;
        while let Err(status) = self.client.get(&self.node).await {
            if Instant::now() >= deadline {
                bail!("the node could no longer reach the cluster: {status}");
            }
            sleep(RETRY_PAUSE).await;
        }
        Ok(())
    }

    /// Nothing goes on until the disk has it.
    async fn save(&self) {
        while let Err(error) = block_in_place(|| self.record.save(&self.data)) {
            tracing::warn!("machine configuration waits: {error:#}");
            sleep(RECHECK_PAUSE).await;
        }
    }
}
