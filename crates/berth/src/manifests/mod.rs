//! `--manifests`: keeps applying a folder, and tells what cannot be applied.

mod folder;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_api::resource::{DEFINITIONS, NAMESPACES};
use berth_api::{Change, Key};
use berth_manifests::{Tracker, publish};
use berth_registry::Registry;

use crate::output::note;
use folder::{Edition, Folder};

const FIRST_RETRY: Duration = Duration::from_secs(1);
/// Also guards against a change that the file system did not announce.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

struct Manifests {
    registry: Arc<Registry>,
    folder: Folder,
    editions: BTreeMap<PathBuf, Edition>,
    tracker: Tracker,
    told: BTreeSet<String>,
}

/// A mistyped path should stop berth before it starts anything.
pub fn check(path: &Path) -> Result<()> {
    path.metadata().map(drop).with_context(|| format!("cannot read the manifests in {}", path.display()))
}

/// Returns the keys of the objects that are there after a first pass. Later passes run until the runtime ends.
pub async fn start(path: Option<&Path>, registry: &Arc<Registry>) -> Vec<Key> {
    let Some(path) = path else {
        report(registry, &[]).await;
        return Vec::new();
    };
    let (registry, folder) = (registry.clone(), Folder::new(path.into()));
    let mut manifests =
        Manifests { registry, folder, editions: BTreeMap::new(), tracker: Tracker::default(), told: BTreeSet::new() };
    let (_, changes) = manifests.registry.store().feed();
    manifests.pass().await;
    let applied = manifests.tracker.applied().cloned().collect();
    tokio::spawn(manifests.follow(changes));
    applied
}

async fn report(registry: &Registry, problems: &[String]) {
    if let Err(status) = publish(registry, &berth_node::host_name(), problems, registry.clock().now()).await {
        tracing::warn!("cannot record the state of the manifests: {status}");
    }
}

impl Manifests {
    async fn follow(mut self, mut changes: tokio::sync::mpsc::UnboundedReceiver<Change>) {
        let mut retry = FIRST_RETRY;
        loop {
            let (applied, is_waiting) = (self.tracker.applied().collect::<BTreeSet<_>>(), self.tracker.waiting() > 0);
            let matters = |Change { object, removed, .. }: &Change| {
                let may_unblock = is_waiting && [NAMESPACES, DEFINITIONS].contains(&object.key.resource.as_str());
                may_unblock || (*removed && applied.contains(&object.key))
            };
            let cluster_changed = async { while changes.recv().await.is_some_and(|change| !matters(&change)) {} };
            // A folder that is not there cannot be watched.
            let is_unsettled = is_waiting || self.editions.values().any(Result::is_err);
            retry = tokio::select! {
                () = self.folder.changed() => FIRST_RETRY,
                () = cluster_changed => retry,
                () = tokio::time::sleep(if is_unsettled { retry } else { LONGEST_PAUSE }) => LONGEST_PAUSE.min(retry * 2),
            };
            while changes.try_recv().is_ok() {}
            self.pass().await;
        }
    }

    async fn pass(&mut self) {
        let editions = self.folder.scan();
        for gone in self.editions.keys().filter(|path| !editions.contains_key(*path)) {
            self.tracker.forget(&gone.to_string_lossy());
        }
        for (path, edition) in editions.iter().filter(|(path, edition)| self.editions.get(*path) != Some(edition)) {
            let content = edition.clone().and_then(|_| std::fs::read(path).map_err(|error| error.to_string()));
            self.tracker.load(&path.to_string_lossy(), content);
        }
        let (has_changed, waiting) = (editions != self.editions, self.tracker.waiting());
        self.editions = editions;

        self.tracker.apply(&self.registry).await.iter().for_each(|warning| note(format_args!("warning: {warning}")));
        let problems = self.tracker.problems(&self.registry);
        problems.iter().filter(|it| !self.told.contains(*it)).for_each(|it| note(format_args!("error: {it}")));
        report(&self.registry, &problems).await;
        self.told = problems.into_iter().collect();
        if waiting > 0 && (has_changed || self.tracker.waiting() < waiting) {
            let applied = self.tracker.applied().count();
            note(format_args!("Applied {applied} of {} objects", applied + self.tracker.waiting()));
        }
    }
}
