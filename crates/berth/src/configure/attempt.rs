//! One try at a config: the changes that it makes, those that undo it, and how far it has come.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use berth_pools::Finish;
use berth_pools::config::Config;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::record::{Entries, Entry, Record};
use super::root::Root;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub turn: String,
    pub config: String,
    pub release: Option<String>,
    pub stage: Stage,
    /// Once it is set, the stages run again to go back.
    pub failure: Option<String>,
    /// The config's own paths.
    paths: BTreeSet<String>,
    /// Those of them that no earlier config had.
    added: BTreeSet<String>,
    /// Also has the originals of the paths that leave.
    wanted: Entries,
    before: Entries,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Write,
    Switch,
    Restart,
    /// The restart has begun, under this boot ID. It may be what ends this process.
    Restarting(String),
    Verify,
}

impl Attempt {
    /// Only reads, so it also serves to check a config.
    pub fn plan(name: &str, turn: &str, config: &Config, root: &Root, originals: &Entries) -> Result<Self> {
        let own = Layout { config, root, originals }.entries()?;
        let paths: BTreeSet<_> = own.keys().cloned().collect();
        let added = paths.iter().filter(|path| !originals.contains_key(*path)).cloned().collect();
        let wanted: Entries = originals.clone().into_iter().chain(own).collect();
        let read = |path: &String| Ok((path.clone(), root.read(path).with_context(|| format!("file {path:?}"))?));
        let before = wanted.keys().map(read).collect::<Result<_>>()?;
        let (turn, release) = (turn.into(), config.release.clone());
        Ok(Self {
            turn,
            config: name.into(),
            release,
            stage: Stage::Write,
            failure: None,
            paths,
            added,
            wanted,
            before,
        })
    }

    fn goal(&self) -> &Entries {
        if self.failure.is_some() { &self.before } else { &self.wanted }
    }

    pub fn changed_paths(&self) -> Vec<&str> {
        let both = self.wanted.iter().zip(self.before.values());
        both.filter(|((_, wanted), before)| !wanted.is_met_by(before)).map(|((path, _), _)| path.as_str()).collect()
    }

    /// Safe to repeat. It goes on after an error, so that as much as possible is put back.
    pub fn write(&self, root: &Root) -> Result<()> {
        let outcomes = self.goal().iter().map(|(path, entry)| {
            let is_met = root.read(path).is_ok_and(|found| entry.is_met_by(&found));
            let written = if is_met { Ok(()) } else { root.write(path, entry) };
            written.with_context(|| format!("cannot write {path}"))
        });
        outcomes.collect::<Vec<_>>().into_iter().collect()
    }

    pub fn verify(&self, root: &Root) -> Result<()> {
        self.goal().iter().try_for_each(|(path, entry)| {
            let found = root.read(path).with_context(|| format!("cannot read {path}"))?;
            ensure!(entry.is_met_by(&found), "{path} is not as it was written");
            Ok(())
        })
    }
}

impl Record {
    pub fn begin(&mut self, attempt: Attempt, root: &Root) {
        let first_seen = attempt.before.iter().filter(|(path, _)| attempt.added.contains(*path));
        self.originals.extend(first_seen.map(|(path, entry)| (path.clone(), entry.clone())));
        let present = attempt.wanted.iter().filter(|(_, entry)| **entry != Entry::Absent);
        self.folders.extend(present.flat_map(|(path, _)| root.missing_folders(path)));
        self.attempt = Some(attempt);
    }

    /// Takes in how the attempt's stage went.
    pub fn advance(&mut self, outcome: Result<()>, root: &Root) {
        let Some(attempt) = &mut self.attempt else { return };
        attempt.stage = match (outcome, &attempt.stage) {
            (Ok(()), Stage::Write) => Stage::Switch,
            (Ok(()), Stage::Switch) => Stage::Restart,
            (Ok(()), Stage::Restart | Stage::Restarting(_)) => Stage::Verify,
            (Err(error), _) if attempt.failure.is_none() => {
                attempt.failure = Some(format!("{error:#}"));
                Stage::Write
            }
            (outcome, _) => return self.finish(outcome, root),
        };
    }

    fn finish(&mut self, last: Result<()>, root: &Root) {
        let Some(Attempt { turn, config, release, failure, paths, added, .. }) = self.attempt.take() else { return };
        let (failure, is_broken) = match (failure, last) {
            (None, _) => {
                self.originals.retain(|path, _| paths.contains(path));
                (self.report.current, self.release) = (config.into(), release);
                (None, false)
            }
            (Some(why), Ok(())) => {
                self.originals.retain(|path, _| !added.contains(path));
                (Some(format!("{config} failed and was rolled back: {why}")), self.report.finish.is_broken)
            }
            (Some(why), Err(error)) => (Some(format!("{config} failed: {why}; so did the roll-back: {error:#}")), true),
        };
        self.report.finish = Finish { turn: turn.into(), failure, is_broken };
        let deepest_first = std::mem::take(&mut self.folders).into_iter().rev();
        self.folders = deepest_first.filter(|folder| !root.remove_folder(folder)).collect();
    }
}
