//! The restart and the verification that the node's operator chose.

use std::io::{Read, Seek, SeekFrom};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(600);
/// A command that restarts berth can be killed a moment before berth is.
const LAST_BREATH: Duration = Duration::from_secs(3);
const QUOTED_BYTES: i64 = 300;

pub struct Commands {
    pub restart: Option<String>,
    pub verify: Option<String>,
}

pub type Environment = [(&'static str, String); 4];

impl Commands {
    pub fn reboots(&self) -> bool {
        self.restart.as_deref() == Some("reboot")
    }

    pub async fn restart(&self, environment: &Environment) -> Result<()> {
        let Some(command) = &self.restart else { return Ok(()) };
        if !self.reboots() {
            return run(command, environment).await.context("the restart failed");
        }
        run("reboot", environment).await.context("the reboot failed")?;
        sleep(PATIENCE).await;
        bail!("the machine did not reboot within {} s", PATIENCE.as_secs())
    }

    pub async fn verify(&self, environment: &Environment) -> Result<()> {
        let Some(command) = &self.verify else { return Ok(()) };
        run(command, environment).await.context("the verification failed")
    }
}

pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

async fn run(command: &str, environment: &Environment) -> Result<()> {
    // A pipe would stay open in any daemon that the command starts.
    let mut output = tempfile::tempfile().context("cannot create a temporary file")?;
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", command]).envs(environment.clone()).env_remove("BERTH_TOKEN");
    let child = shell.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).spawn();
    let mut child = child.context("cannot run /bin/sh")?;
    let Ok(status) = timeout(PATIENCE, child.wait()).await else {
        child.kill().await.ok();
        bail!("it took over {} s", PATIENCE.as_secs());
    };
    let status = status?;
    if status.success() {
        return Ok(());
    }
    if status.code().is_none_or(|code| code > 128) {
        sleep(LAST_BREATH).await;
    }
    let mut tail = Vec::new();
    output.seek(SeekFrom::End(-QUOTED_BYTES)).or_else(|_| output.seek(SeekFrom::Start(0)))?;
    output.take(QUOTED_BYTES.unsigned_abs()).read_to_end(&mut tail)?;
    match String::from_utf8_lossy(&tail).replace(char::is_control, " ").trim() {
        "" => bail!("{status}"),
        tail => bail!("{tail} ({status})"),
    }
}
