//! Applies a release's objects, a level at a time. Each object carries the digest of the release that applied it, so
//! the cluster itself tells where an interrupted upgrade goes on.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::resource::{JOBS, MACHINE_CONFIGS};
use berth_api::{Action, JsonExt, Key, Object, Time, Write};
use berth_view::{Context, Decision, Delta, View};
use serde_json::Value;

use crate::health::{self, Ailment};
use crate::progress::{Fault, Progress};
use crate::{Manifest, Release, pools};

const APPLIED_ANNOTATION: &str = "berth.dev/release";
const FIRST_PAUSE_MILLIS: i64 = 250;
const LONGEST_PAUSE_MILLIS: i64 = 30_000;

/// What one upgrade has tried. It only spares writes and words errors, so a restart may lose it.
#[derive(Default)]
pub struct Levels {
    /// The objects of the current level.
    watched: BTreeSet<Key>,
    attempts: BTreeMap<Key, Attempt>,
    /// A decision hears of one refusal, so an object is tried again alone. This is the last that was.
    tried_alone: Option<Key>,
    /// Jobs that were collected after they completed, and must not run again.
    collected: BTreeSet<Key>,
}

#[derive(Default)]
struct Attempt {
    due: Time,
    pause_millis: i64,
    refusal: Option<String>,
}

impl Levels {
    /// Whether the change may move the level on.
    pub fn observe(&mut self, delta: &Delta, digest: &str) -> bool {
        let (object, is_watched) = (&delta.change.object, self.watched.contains(delta.key()));
        if is_watched && delta.change.removed && object.key.resource == JOBS && is_applied(object, digest) {
            let is_complete = object.content()["status"]["completionTime"].is_string();
            self.collected.extend(is_complete.then(|| object.key.clone()));
        }
        is_watched
    }

    /// Works on the first level that is not done, from `status.level` on. Returns whether all are done.
    pub fn advance(
        &mut self,
        release: &Release,
        status: &mut Value,
        context: &Context,
        progress: &mut Progress,
        decision: &mut Decision,
    ) -> bool {
        if let Some(attempt) = self.tried_alone.take().and_then(|key| self.attempts.get_mut(&key)) {
            attempt.refusal = context.refusal.map(|refusal| refusal.message.clone());
        }
        self.watched.clear();
        progress.total += release.manifests.len();
        let (digest, passed) = (status["versionHash"].text().to_owned(), status["passedLevel"].as_u64());
        for level in release.manifests.chunk_by(|one, next| one.level == next.level) {
            let number = level[0].level;
            if passed.is_some_and(|passed| number <= passed) {
                progress.done += level.len();
                continue;
            }
            let writes: Vec<_> =
                level.iter().filter_map(|it| self.assess(it, &digest, context.view, progress)).collect();
            if !progress.waits.is_empty() {
                // A level starts only once the cluster knows that the last has passed, and so never goes back to it.
                if status["passedLevel"].as_u64() == passed {
                    self.attempt(writes, context.now, decision);
                }
                return false;
            }
            status.set("passedLevel", number);
        }
        true
    }

    /// Counts the object or says what it waits on. Returns the write that it needs.
    fn assess(&mut self, manifest: &Manifest, digest: &str, view: &View, progress: &mut Progress) -> Option<Write> {
        let key = match manifest.key(&view.kinds) {
            Ok(key) => key,
            Err(_) if manifest.is_removal() => {
                progress.done += 1;
                return None;
            }
            Err(why) => {
                progress.wait(None, format!("{} {}", manifest.kind(), manifest.name()), why);
                return None;
            }
        };
        self.watched.insert(key.clone());
        let subject =
            format!("{} {}", manifest.kind(), format!("{}/{}", key.namespace, key.name).trim_start_matches('/'));
        let waiting = |state: &str| Err(Ailment::Waiting(state.into()));
        let lacks_namespace = !key.namespace.is_empty() && view.get(&Key::namespace(key.namespace.clone())).is_none();
        let (health, write) = match view.get(&key) {
            None if manifest.is_removal() && key.resource == MACHINE_CONFIGS => (pools::health_of_all(view), None),
            None if manifest.is_removal() || self.collected.contains(&key) => (Ok(()), None),
            Some(object) if manifest.is_removal() => {
                (waiting("it is being deleted"), (!object.is_deleting()).then(|| Write::delete(object)))
            }
            Some(object) if is_applied(object, digest) => (health::of(object, view), None),
            _ if lacks_namespace => (waiting("its namespace does not exist"), None),
            _ => (waiting("it is being applied"), Some(apply(manifest, &key, digest))),
        };
        if write.is_none() {
            self.attempts.remove(&key);
        }
        let refusal = self.attempts.get(&key).and_then(|attempt| attempt.refusal.clone());
        let (fault, state) = match (health, refusal) {
            (Ok(()), _) => {
                progress.done += 1;
                return None;
            }
            (_, Some(refusal)) => (Some(Fault::ObjectRefused), refusal),
            (Err(Ailment::Failed(why)), _) => (Some(Fault::ObjectFailed), why),
            (Err(Ailment::Waiting(state)), _) => (None, state),
        };
        progress.faults.extend(fault.map(|fault| (fault, format!("{manifest}: {state}"))));
        progress.wait(Some(&key), subject, state);
        write
    }

    fn attempt(&mut self, writes: Vec<Write>, now: Time, decision: &mut Decision) {
        let (again, mut chosen): (Vec<_>, Vec<_>) =
            writes.into_iter().partition(|it| self.attempts.contains_key(&it.key));
        let due = |write: &Write| self.attempts.get(&write.key).map_or(now, |attempt| attempt.due);
        match again.into_iter().min_by_key(due) {
            Some(next) if due(&next) > now => decision.wake_by(due(&next)),
            Some(next) if chosen.is_empty() => chosen.push(next),
            _ => {}
        }
        if let [only] = &chosen[..] {
            self.tried_alone = Some(only.key.clone());
        }
        for write in chosen {
            let attempt = self.attempts.entry(write.key.clone()).or_default();
            attempt.pause_millis = (attempt.pause_millis * 2).clamp(FIRST_PAUSE_MILLIS, LONGEST_PAUSE_MILLIS);
            attempt.due = now.plus_millis(attempt.pause_millis);
            decision.wake_by(now.plus_millis(FIRST_PAUSE_MILLIS));
            decision.write(write);
        }
    }
}

fn is_applied(object: &Object, digest: &str) -> bool {
    object.content()["metadata"]["annotations"][APPLIED_ANNOTATION] == digest
}

fn apply(manifest: &Manifest, key: &Key, digest: &str) -> Write {
    let mut object = manifest.object.clone();
    object["metadata"]["annotations"].set(APPLIED_ANNOTATION, digest);
    Write { key: key.clone(), subresource: "", action: Action::Apply { object, force: true } }
}
