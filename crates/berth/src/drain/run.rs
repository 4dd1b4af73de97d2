//! Feeds a drain's decisions from watches, and carries out their writes.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use berth_api::resource::{BUDGETS, DEPLOYMENTS, NODES, PODS, REPLICA_SETS};
use berth_api::{Client, JsonExt, Key, Object, Reason, Status, Write};
use berth_drain::{Drain, Hold, Options, Outcome, undo_surge};
use berth_driver::{Driver, Job, Ticket};
use berth_view::{Decider, Shared, View};
use serde_json::json;
use tokio::task::JoinSet;

use super::show::{Ending, Screen};
use crate::client::{FIELD_MANAGER, Remote, Scope};
use crate::output::note;
use crate::up::{Interrupts, killed_by};

const BLOCKED: u8 = 3;
const MAX_WRITES_IN_FLIGHT: usize = 32;
/// Beyond this, one watch of all pods is cheaper than one for each node.
const MAX_NODE_WATCHES: usize = 16;
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
const UNDO_ATTEMPTS: u32 = 10;
const UNDO_PAUSE: Duration = Duration::from_millis(100);

/// The timeout runs from when the cluster has been read. Zero is none.
pub async fn drain(remote: &Remote, mut options: Options, timeout: Duration, mut screen: Screen) -> Result<ExitCode> {
    let (objects, mut changes) = remote.mirror(scopes(&options)).await?;
    let (clock, timeout_millis) = (crate::real_clock(), timeout.as_millis().try_into().unwrap_or(i64::MAX));
    options.deadline = (timeout_millis > 0).then(|| clock.now().plus_millis(timeout_millis));
    let mut interrupts = Interrupts::new(options.surge)?;
    let drain = Shared::new(Drain::new(options.clone()));
    screen.begin();
    let mut driver = Driver::new(View::new(remote.kinds.clone(), 0, objects), vec![Box::new(drain.clone())], 0);
    let mut jobs = JoinSet::new();
    let ending = loop {
        let now = clock.now();
        while jobs.len() < MAX_WRITES_IN_FLIGHT
            && let Some(job) = driver.next_job(now)
        {
            jobs.spawn(carry_out(remote.clone(), job));
        }
        screen.update(drain.lock().report());
        if let Some(outcome) = drain.lock().outcome(now) {
            break Ok(Ending::Reached(outcome));
        }
        let wake = driver.next_wake().filter(|_| jobs.len() < MAX_WRITES_IN_FLIGHT).into_iter().chain(options.deadline);
        tokio::select! {
            Some(change) = changes.recv() => {
                driver.observe(change);
                std::iter::from_fn(|| changes.try_recv().ok()).for_each(|change| driver.observe(change));
            }
            Some(Ok((ticket, failure))) = jobs.join_next() => match failure {
                Some((key, status)) if key.resource == NODES && is_lasting(&status) => {
                    break Err(anyhow::anyhow!("cannot cordon {}: {status}", key.name));
                }
                // The drain does not rely on seeing its own writes, so there is no revision to wait for.
                _ => driver.finish(ticket, berth_driver::Outcome { revision: 0, error: failure.map(|it| it.1) }, clock.now()),
            },
            signal = interrupts.next() => break Ok(Ending::Interrupted { signal: signal.as_raw() }),
            () = tokio::time::sleep(wake.map(|time| time.since(now)).fold(LONGEST_SLEEP, Duration::min)) => {}
        }
    };
    let surged = drain.lock().surged();
    if !surged.is_empty() {
        // One of them may be a surge that has yet to land.
        jobs.join_all().await;
    }
    let restored = put_back(remote, &surged).await;
    let ending = ending?;
    screen.finish(drain.lock().report(), ending);
    restored?;
    Ok(exit_code(ending))
}

/// Lets a drain see the cluster, and asks it for no decision.
pub async fn preview(remote: &Remote, options: Options, screen: &Screen) -> Result<ExitCode> {
    let (objects, _) = remote.mirror(scopes(&options)).await?;
    let ((view, deltas), mut drain) = (View::new(remote.kinds.clone(), 0, objects), Drain::new(options));
    deltas.iter().for_each(|delta| drain.observe(&view, delta, &mut Vec::new()));
    let ending = Ending::Previewed { lacks_consent: drain.report().waiting.values().any(Hold::needs_consent) };
    screen.finish(drain.report(), ending);
    Ok(exit_code(ending))
}

fn exit_code(ending: Ending) -> ExitCode {
    match ending {
        Ending::Reached(Outcome::Drained) | Ending::Previewed { lacks_consent: false } => ExitCode::SUCCESS,
        Ending::Reached(_) | Ending::Previewed { .. } => BLOCKED.into(),
        Ending::Interrupted { signal } => killed_by(signal),
    }
}

fn scopes(options: &Options) -> Vec<Scope> {
    let mut scopes = vec![Scope::all(NODES), Scope::all(BUDGETS)];
    if options.surge {
        scopes.extend([DEPLOYMENTS, REPLICA_SETS].map(Scope::all));
    }
    if options.surge || options.nodes.len() > MAX_NODE_WATCHES {
        scopes.push(Scope::all(PODS));
    } else {
        scopes
            .extend(options.nodes.iter().map(|node| Scope { resource: PODS, fields: format!("spec.nodeName={node}") }));
    }
    scopes
}

async fn carry_out(remote: Remote, job: Job) -> (Ticket, Option<(Key, Status)>) {
    let mut failure = None;
    for step in job.steps {
        let key = step.write.key.clone();
        failure = remote.write(step.write).await.err().map(|status| (key, status)).or(failure);
    }
    (job.ticket, failure)
}

fn is_lasting(status: &Status) -> bool {
    matches!(status.reason, Reason::Unauthorized | Reason::Forbidden | Reason::Invalid | Reason::BadRequest)
}

/// Gives up the ownership of `spec.replicas` that surging took, which would make the owner's next apply conflict.
fn disown(deployment: &Object) -> Option<Write> {
    if undo_surge(deployment).is_some() {
        return None;
    }
    let entries = deployment.value()["metadata"].unset("managedFields");
    let kept: Vec<_> = entries.items().iter().filter(|entry| entry["manager"] != FIELD_MANAGER).collect();
    // An empty list would be taken for no change.
    let list = if kept.is_empty() { json!([{}]) } else { json!(kept) };
    (kept.len() < entries.items().len()).then(|| Write::amend(deployment, json!({"metadata": {"managedFields": list}})))
}

/// Reads the Deployment afresh for each attempt, since the watches may be behind.
async fn rewrite(remote: &Remote, key: &Key, step: fn(&Object) -> Option<Write>) -> Result<(), Status> {
    let once = async || -> Result<(), Status> {
        if let Some(write) = remote.get(key).await?.and_then(|deployment| step(&deployment)) {
            remote.write(write).await?;
        }
        Ok(())
    };
    let mut outcome = once().await;
    for attempt in 1..UNDO_ATTEMPTS {
        if outcome.as_ref().is_err_and(|status| !is_lasting(status)) {
            tokio::time::sleep(UNDO_PAUSE * attempt).await;
            outcome = once().await;
        }
    }
    outcome
}

async fn put_back(remote: &Remote, deployments: &[Key]) -> Result<()> {
    let mut all_restored = true;
    for key in deployments {
        // A surge is undone only once: one that is there again is another drain's.
        let mut outcome = rewrite(remote, key, undo_surge).await;
        if outcome.is_ok() {
            outcome = rewrite(remote, key, disown).await;
        }
        if let Err(status) = outcome {
            note(format_args!("Cannot scale Deployment {}/{} back: {status}", key.namespace, key.name));
            all_restored = false;
        }
    }
    if !all_restored {
        bail!("a Deployment is left with extra replicas; run `berth drain --surge` again to put it back");
    }
    Ok(())
}
