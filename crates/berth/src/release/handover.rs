//! The first step of a command that opens a data folder: to become the executable that the folder has chosen.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_parent_process_death_signal, waitpid};
use serde::{Deserialize, Serialize};

use super::executables::Executables;
use super::{guard, safety_copy};
use crate::data_dir::{DataDir, DataDirFlag};
use crate::output::note;

const VARIABLE: &str = "BERTH_HANDOVER";
const COMMANDS: [&str; 6] = ["up", "join", "down", "backup", "restore", "image"];
const GUARD_POLL: Duration = Duration::from_millis(20);
const REAPING_PAUSE: Duration = Duration::from_secs(2);

/// What one executable tells the next, in the environment. They may be of any two releases, so it may only gain fields.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Handover {
    /// Children inherit the variable, so it says whom it is for.
    pub data_dir: PathBuf,
    pub role: Role,
    pub installed: PathBuf,
    /// Where the API listened, so that `--listen HOST:0` keeps its port.
    pub port: Option<u16>,
    pub trial: Trial,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Run,
    /// Start the executable of `trial`, and judge it.
    Guard,
    /// Run, show a pulse, and leave the data readable for the earlier executable: migrate nothing.
    Trial,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trial {
    /// Empty for the installed executable.
    pub image: String,
    /// Tells a retry from the try that failed.
    pub attempt: String,
    pub duration: Duration,
    pub timeout: Duration,
    pub failure: Option<String>,
}

impl Handover {
    fn received(data: &DataDir) -> Option<Self> {
        let handover: Self = serde_json::from_str(&std::env::var(VARIABLE).ok()?).ok()?;
        (handover.data_dir == data.path()).then_some(handover)
    }

    pub fn of(data: &DataDir) -> Self {
        Self::received(data).unwrap_or_else(|| Self {
            data_dir: data.path().into(),
            installed: std::env::current_exe().unwrap_or_default(),
            ..Self::default()
        })
    }

    pub fn path_of(&self, image: &str, executables: &Executables) -> Result<PathBuf> {
        if image.is_empty() { Ok(self.installed.clone()) } else { executables.path_of(image) }
    }

    /// This process's own command line, for another executable.
    pub fn command(&self, executable: &Path) -> Result<Command> {
        let (mut command, mut words) = (Command::new(executable), std::env::args_os());
        command.arg0(words.next().unwrap_or_default()).args(words).env(VARIABLE, serde_json::to_string(self)?);
        Ok(command)
    }

    /// The process keeps its ID, so a service manager sees no restart.
    pub fn turn_into<Never>(&self, executable: &Path) -> Result<Never> {
        Err(self.command(executable)?.exec()).with_context(|| format!("cannot run {}", executable.display()))
    }
}

/// Returns `None` if this executable is the one to carry out the command. It comes before the command line is parsed,
/// which may have flags that only a later release knows.
pub fn hand_over() -> Result<Option<ExitCode>> {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let Some(data) = data_dir_in(&words) else { return Ok(None) };
    let (executables, received) = (Executables::of(&data), Handover::received(&data));
    let is = |command: &str| words[0] == command;
    let Some(handover) = received else {
        match executables.guard() {
            Some(guard) if is("down") => stop(guard, &executables)?,
            Some(guard) if is("up") || is("join") || is("restore") => {
                bail!("the data folder {} is in use by another berth (process {guard})", data.path().display())
            }
            _ => {}
        }
        let image = executables.current()?;
        if image.is_empty() {
            return if is("up") { safety_copy::settle(&data).map(|()| None) } else { Ok(None) };
        }
        if is("up") || is("join") {
            note(format_args!("Running the executable of the release {image}"));
        }
        let remedy = format!(
            "cannot run the release's executable; remove {} to run the installed one",
            executables.folder.display()
        );
        return executables.path_of(&image).and_then(|path| Handover::of(&data).turn_into(&path)).context(remedy);
    };
    // After an exec of /proc/self/exe, `ps` would call it "exe".
    rustix::thread::set_name(c"berth").ok();
    match handover.role {
        Role::Guard => return guard::run(&data, handover).map(Some),
        Role::Trial => set_parent_process_death_signal(Some(Signal::KILL))?,
        Role::Run if is("up") => safety_copy::settle(&data)?,
        Role::Run => {}
    }
    reap_inherited_children();
    Ok(None)
}

fn data_dir_in(words: &[OsString]) -> Option<DataDir> {
    words.first().filter(|first| COMMANDS.iter().any(|command| first == command))?;
    let flags = words.split(|word| word == "--").next()?;
    let value = |(index, word): (usize, &OsString)| match word.to_str()?.strip_prefix("--data-dir")? {
        "" => flags.get(index + 1).map(PathBuf::from),
        rest => rest.strip_prefix('=').map(PathBuf::from),
    };
    let flag = DataDirFlag { data_dir: flags.iter().enumerate().find_map(value) };
    let is_throw_away = words[0] == "up" && flag.data_dir.is_none() && words.len() > flags.len() + 1;
    DataDir::existing(&flag.path().ok().filter(|_| !is_throw_away)?).ok()?
}

/// Were only the executable on trial stopped, its guard would take that for a failure and start the old one.
fn stop(guard: Pid, executables: &Executables) -> Result<()> {
    kill_process(guard, Signal::TERM).with_context(|| format!("cannot stop berth (process {guard})"))?;
    let checks = 2 * guard::STOP_PATIENCE.as_millis() / GUARD_POLL.as_millis();
    (0..checks).take_while(|_| executables.guard().is_some()).for_each(|_| std::thread::sleep(GUARD_POLL));
    Ok(())
}

/// The shims that an earlier executable of this process started are still its children, and nothing else waits for them.
fn reap_inherited_children() {
    let listed = std::fs::read_to_string(format!("/proc/self/task/{}/children", getpid())).unwrap_or_default();
    let mut children: Vec<_> = listed.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect();
    std::thread::spawn(move || {
        while !children.is_empty() {
            children.retain(|child| matches!(waitpid(Some(*child), WaitOptions::NOHANG), Ok(None)));
            std::thread::sleep(REAPING_PAUSE);
        }
    });
}
