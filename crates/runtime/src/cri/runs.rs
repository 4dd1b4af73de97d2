//! Containers: starting, stopping, and learning of their exits.

use std::fs;
use std::time::Duration;

use berth_api::Time;
use berth_lifecycle::{ContainerId, Exit, Fault, Launch, Started};
use nix::sys::signal::Signal;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::io::Interest;

use super::Cri;
use super::client::details;
use super::config::{Ingredients, run_selector};
use super::folder::{LAST_WORDS, LOG, Record, RunFolder};
use super::messages::*;
use crate::builtin::session::register;
use crate::builtin::{MAX_LOG_BYTES, disk, rotated, stop_signal};
use crate::faults::node_fault;
use crate::folders::remove_tree;

const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The runtime writes the logs, and leaves their rotation to its client.
const LOG_CHECK: Duration = Duration::from_secs(5);
/// Under such a limit, a set-up that fails for no clear reason was killed.
const SCANT_MEMORY_BYTES: i64 = 16 << 20;

impl Cri {
    pub(super) async fn launch(&self, launch: &Launch) -> Result<Started, Fault> {
        let (run, fault) = (self.run_folder(&launch.id), node_fault("start the container"));
        // An earlier try may have got further than its caller saw.
        if let Some((started, None)) = self.look(&run).await {
            return Ok(started);
        }
        let request = self.prepare(launch).await?;
        self.remove_run(&launch.id).await.map_err(&fault)?;
        let unwritable = node_fault("write the container's files");
        fs::create_dir(&run.0).and_then(|()| disk::create_last_words(&run.0.join(LAST_WORDS))).map_err(&unwritable)?;
        let created = self.client.call::<Name>("CreateContainer", request).await;
        let id =
            created.map_err(|why| if why.contains("no command specified") { Fault::NoCommand } else { fault(why) })?;
        let (grace_seconds, terminal) = (launch.grace_seconds, launch.terminal);
        run.save(&Record { id: id.name.clone(), grace_seconds, terminal, outcome: None }).map_err(unwritable)?;
        // If the runtime goes away meanwhile, a second request is refused, and only the status tells the truth.
        let outcome = self.client.insist::<()>("StartContainer", id).await;
        let started = self.look(&run).await.map(|(started, _)| started);
        started.ok_or_else(|| start_fault(outcome.err().unwrap_or("the runtime has lost it".into()), launch))
    }

    async fn prepare(&self, launch: &Launch) -> Result<CreateContainer, Fault> {
        let (pod_uid, fault) = (&launch.id.pod_uid, node_fault("start the container"));
        let sandbox = self.ready_sandbox(pod_uid).await.map_err(&fault)?.zip(self.sandbox_config(pod_uid));
        let (sandbox_id, sandbox) = sandbox.ok_or_else(|| fault("its sandbox has stopped; delete the pod".into()))?;
        let image = self.use_image(&launch.image).await.map_err(&fault)?.ok_or(Fault::ImageMissing)?;
        let target_id = launch.target.as_ref().map(|target| {
            let absent = format!("container {} is not running; change targetContainerName", target.name);
            self.running(target).map(|record| record.id).map_err(|_| Fault::Config(absent))
        });
        let (target_id, features) = (target_id.transpose()?, self.features);
        let config = Ingredients { launch, sandbox: &sandbox, image: &image, target_id, features }.container()?;
        Ok(CreateContainer { sandbox_id, config: Some(config), sandbox: Some(sandbox) })
    }

    pub(super) async fn remove_run(&self, id: &ContainerId) -> Result<(), String> {
        let request = ListContainers { filter: Some(ContainerFilter { labels: run_selector(id) }) };
        for container in self.client.call::<Containers>("ListContainers", request).await?.items {
            self.client.call::<()>("RemoveContainer", Name::of(container.id)).await?;
        }
        remove_tree(&self.run_folder(id).0).map_err(|error| error.to_string())
    }

    /// `None` if the run never started, or the runtime has lost it.
    pub(super) async fn look(&self, run: &RunFolder) -> Option<(Started, Option<Exit>)> {
        let recorded = || run.record()?.outcome.map(|(started, exit)| (started, Some(exit)));
        let Some(record) = run.record().filter(|record| record.outcome.is_none()) else { return recorded() };
        let status = self.describe(&record.id, false).await.and_then(|answer| answer.status);
        let Some(status) = status.filter(|status| status.started_nanos > 0) else { return recorded() };
        let time = |nanos: i64| Time::from_millis(nanos / 1_000_000);
        let started = Started { at: time(status.started_nanos), image_id: status.image.into(), user: None };
        if status.state != CONTAINER_EXITED {
            return Some((started, None));
        }
        let was_killed = status.reason == "OOMKilled" && status.exit_code != 0;
        let fault = run.was_interrupted().then_some(Fault::Interrupted).or(was_killed.then_some(Fault::OutOfMemory));
        let exit = Exit { at: time(status.finished_nanos), code: status.exit_code, fault };
        run.save(&Record { outcome: Some((started.clone(), exit.clone())), ..record }).ok();
        Some((started, Some(exit)))
    }

    async fn describe(&self, id: &str, verbose: bool) -> Option<ContainerAnswer> {
        self.client.insist("ContainerStatus", Inquiry { id: id.into(), verbose }).await.ok()?
    }

    /// The container's first process, if the runtime names it and it can be seen from here.
    async fn process_of(&self, id: &str) -> Option<Pid> {
        let answer =
            self.describe(id, true).await.filter(|it| it.status.iter().any(|it| it.state == CONTAINER_RUNNING))?;
        let pid = i32::try_from(details(&answer.info)["pid"].as_u64()?).ok()?;
        Pid::from_raw(pid).filter(|_| fs::read_to_string(format!("/proc/{pid}/cgroup")).is_ok_and(|it| it.contains(id)))
    }

    /// The kernel tells of the exit at once. The runtime is asked only from then on, or if the process cannot be seen.
    pub(super) async fn await_exit(&self, run: &RunFolder) -> Option<Exit> {
        let id = run.record()?.id;
        let mut pause = FIRST_PAUSE;
        let process = self.process_of(&id).await.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        if let Some(process) = process.and_then(|process| register(process, Interest::READABLE)) {
            while tokio::time::timeout(LOG_CHECK, process.readable()).await.is_err() {
                self.rotate_log(run, &id).await;
            }
        }
        loop {
            if let (_, Some(exit)) = self.look(run).await? {
                return Some(exit);
            }
            self.rotate_log(run, &id).await;
            tokio::time::sleep(pause).await;
            pause = (pause * 5 / 4).min(LONGEST_PAUSE);
        }
    }

    async fn rotate_log(&self, run: &RunFolder, id: &str) {
        let (log, _turn) = (run.0.join(LOG), self.rotation.lock().await);
        if log.metadata().is_ok_and(|file| file.len() >= MAX_LOG_BYTES)
            && fs::rename(&log, rotated(&log)).is_ok()
            && self.client.call::<()>("ReopenContainerLog", Name::of(id)).await.is_err()
        {
            fs::rename(rotated(&log), log).ok();
        }
    }

    /// The runtime sends the signal and then waits, so this returns only with the exit.
    pub(super) async fn ask_to_stop(&self, run: &RunFolder, id: String) {
        if let (Some(pid), Some((started, _))) = (self.process_of(&id).await, self.look(run).await) {
            let patient_until = started.at.plus_millis(stop_signal::PATIENCE_MILLIS);
            while self.clock.now() < patient_until && !stop_signal::listens_for(pid, Signal::SIGTERM as i32) {
                tokio::time::sleep(FIRST_PAUSE).await;
            }
        }
        self.stop(id, i32::MAX.into()).await;
    }

    pub(super) async fn stop(&self, id: String, timeout_seconds: i64) {
        if let Err(why) = self.client.insist::<()>("StopContainer", StopContainer { id, timeout_seconds }).await {
            tracing::debug!("cannot stop a container: {why}");
        }
    }
}

/// The causes reach berth only as text.
fn start_fault(why: String, launch: &Launch) -> Fault {
    let program = why.split_once("exec: \"").and_then(|(_, rest)| rest.split_once('"'));
    let is_scant = launch.resources.memory_limit_bytes.is_some_and(|bytes| bytes < SCANT_MEMORY_BYTES);
    match program {
        Some((program, _)) => Fault::CommandNotRunnable(program.into()),
        None if why.contains("no space left on device") => {
            Fault::Node("the container runtime's disk is full; free some space on it".into())
        }
        None if why.contains("OOM-killed") || (is_scant && !why.contains("error mounting")) => {
            Fault::MemoryLimitAtStart
        }
        None => Fault::StartFailed(why),
    }
}
