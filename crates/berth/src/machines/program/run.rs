//! One run of a provider's program, bounded in time and output, and never beside another about the same host.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use berth_machines::Failure;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

const MAX_OUTPUT_BYTES: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 500;
/// The exit status that says that trying again cannot help.
const FINAL: i32 = 2;
/// What the program has left running may keep its pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(250);

/// Returns its standard output. `file` holds the input meanwhile.
pub async fn run(program: &Path, verb: &str, input: &Value, file: &Path, limit: Duration) -> Result<Vec<u8>, Failure> {
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let ran = async {
        let mut command = Command::new(program);
        command.arg(verb).stdin(locked_input(file, input, limit).await?);
        timeout(limit, collect(command, &mut output, &mut errors)).await.ok().transpose()
    };
    let ended = ran.await;
    fs::remove_file(file).ok();
    let said = String::from_utf8_lossy(&errors[errors.len().saturating_sub(MAX_MESSAGE_BYTES)..]);
    let words: Vec<_> = said.split(|c: char| c.is_whitespace() || c.is_control()).filter(|it| !it.is_empty()).collect();
    let said = if words.is_empty() { String::new() } else { format!(": {}", words.join(" ")) };
    match ended {
        Err(error) => Err(Failure::passing(format!("{} cannot be run: {error}", program.display()))),
        Ok(None) => Err(Failure::passing(format!("the program was killed after {limit:?}{said}"))),
        Ok(Some(status)) if !status.success() => Err(Failure {
            message: format!("the program ended with {status}{said}"),
            is_final: status.code() == Some(FINAL),
        }),
        Ok(_) if output.len() > MAX_OUTPUT_BYTES && verb != "delete" => {
            Err(Failure::passing(format!("the program printed more than {MAX_OUTPUT_BYTES} bytes")))
        }
        Ok(_) => Ok(output),
    }
}

/// The program inherits the lock with its input. So one that outlives a killed server is waited for, and its late
/// `create` can neither double a host nor follow the `delete`.
async fn locked_input(path: &Path, input: &Value, limit: Duration) -> io::Result<File> {
    if let Ok(earlier) = File::open(path) {
        let released = async {
            while earlier.try_lock().is_err() {
                sleep(Duration::from_millis(100)).await;
            }
        };
        timeout(limit, released).await.ok();
        fs::remove_file(path)?;
    }
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)?;
    file.try_lock()?;
    file.write_all(format!("{input}\n").as_bytes())?;
    file.rewind()?;
    Ok(file)
}

async fn collect(mut command: Command, output: &mut Vec<u8>, errors: &mut Vec<u8>) -> io::Result<ExitStatus> {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let mut reading = std::pin::pin!(async { tokio::join!(keep_end(stdout, output), keep_end(stderr, errors)) });
    let status = tokio::select! {
        _ = &mut reading => child.wait().await,
        status = child.wait() => {
            group.0 = None;
            timeout(LAST_OUTPUT, reading).await.ok();
            status
        }
    };
    group.0 = None;
    status
}

/// Keeps a little more than the most that is allowed, so that an excess shows.
async fn keep_end(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    while pipe.read_buf(kept).await.is_ok_and(|count| count > 0) {
        kept.drain(..kept.len().saturating_sub(MAX_OUTPUT_BYTES + 1));
    }
}

/// Kills a program that has not ended, with all that it started, when its call is given up.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0.map(|leader| kill_process_group(leader, Signal::KILL));
    }
}
