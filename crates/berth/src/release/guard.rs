//! The trial of a new executable. The old one runs it as a child, and afterwards turns into whichever is to stay.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Child;
use tokio::time::{Instant, timeout};

use super::executables::Executables;
use super::handover::{Handover, Role, Trial};
use super::safety_copy;
use crate::data_dir::DataDir;
use crate::output::note;
use crate::up::Interrupts;

pub const OWN_EXECUTABLE: &str = "/proc/self/exe";
pub const STOP_PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

enum Verdict {
    Passed,
    Interrupted,
}

pub fn run(data: &DataDir, mut handover: Handover) -> Result<ExitCode> {
    let executables = Executables::of(data);
    let _lock = executables.lock_for_guard();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let verdict = runtime.block_on(hold_trial(data, &executables, &handover));
    handover.role = Role::Run;
    match verdict {
        Ok(Verdict::Interrupted) => return Ok(ExitCode::SUCCESS),
        Ok(Verdict::Passed) => note("The new executable has passed its trial."),
        Err(why) => {
            note(format_args!("The new executable failed, so the old one runs again: {why:#}"));
            handover.trial.failure = Some(format!("{why:#}"));
        }
    }
    match executables.current()? {
        // The installed file may have been replaced or removed since it was started.
        image if image.is_empty() && handover.trial.failure.is_some() => handover.turn_into(Path::new(OWN_EXECUTABLE)),
        image => handover.turn_into(&handover.path_of(&image, &executables)?),
    }
}

async fn hold_trial(data: &DataDir, executables: &Executables, handover: &Handover) -> Result<Verdict> {
    let (mut interrupts, trial) = (Interrupts::new(false)?, &handover.trial);
    safety_copy::make(data).context("cannot copy the database first")?;
    fs::write(executables.pulse_file(), "")?;
    let on_trial = Handover { role: Role::Trial, ..handover.clone() };
    let mut command = on_trial.command(&handover.path_of(&trial.image, executables)?)?;
    command.process_group(0);
    let mut child = tokio::process::Command::from(command).spawn().context("it cannot be run")?;
    let group = child.id().and_then(|id| Pid::from_raw(id as i32)).context("it has no process ID")?;
    let verdict = tokio::select! {
        biased;
        _ = interrupts.next() => Ok(Verdict::Interrupted),
        outcome = watch(&mut child, executables, trial) => outcome.map(|()| Verdict::Passed),
    };
    if verdict.is_ok() {
        kill_process_group(group, Signal::TERM).ok();
        timeout(STOP_PATIENCE, child.wait()).await.ok();
    }
    kill_process_group(group, Signal::KILL).ok();
    child.kill().await.ok();
    // Behind a script, berth may outlast the child by a moment.
    let released = async {
        while matches!(data.holder(), Ok(Some(_))) {
            tokio::time::sleep(POLL).await;
        }
    };
    timeout(STOP_PATIENCE, released).await.ok();
    if let Ok(Verdict::Passed) = verdict {
        executables.set_current(&trial.image)?;
    }
    if timeout(Duration::ZERO, interrupts.next()).await.is_ok() { Ok(Verdict::Interrupted) } else { verdict }
}

/// It has passed when a pulse comes a whole trial after its first.
async fn watch(child: &mut Child, executables: &Executables, trial: &Trial) -> Result<()> {
    let (mut pulse, mut first, mut latest) = (Vec::new(), None, Instant::now());
    loop {
        let ending = timeout(POLL, child.wait()).await;
        let seen = fs::read(executables.pulse_file()).unwrap_or_default();
        if let Ok(status) = ending {
            let when = if first.is_some() || !seen.is_empty() { "soon after" } else { "before" };
            bail!("it ended {when} it came up ({}); see berth's log", status?);
        }
        if !seen.is_empty() && seen != pulse {
            (pulse, latest) = (seen, Instant::now());
            if latest.duration_since(*first.get_or_insert(latest)) >= trial.duration {
                return Ok(());
            }
        } else if latest.elapsed() > trial.timeout {
            let what = if first.is_some() { "came up, and then was silent for" } else { "did not come up within" };
            bail!("it {what} {:?}", trial.timeout);
        }
    }
}
