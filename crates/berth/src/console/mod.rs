//! `berth console`: its flags, and the links that it prints.

mod answers;
mod http;

use std::io::{IsTerminal, stdin};
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use berth_console::Gate;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use serde_json::json;
use tokio::net::TcpListener;

use crate::capture;
use crate::output::{note, say};
use crate::up::Interrupts;
use answers::Answers;

/// Show a cluster in a web browser: a live map, why things wait, and what a drain would do
///
/// Works on any Kubernetes cluster, and only reads it. It listens on loopback, and prints a link that works once.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  berth console\n  berth console --from must-gather/ -n openshift-monitoring")]
pub struct Console {
    /// Listen on this port of 127.0.0.1, in place of a free one
    #[arg(long, value_name = "PORT", default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Open with this namespace chosen
    #[arg(short, long)]
    namespace: Option<String>,
    /// Print each link in this format
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
    #[command(flatten)]
    source: capture::Args,
}

impl Console {
    pub fn run(self) -> Result<ExitCode> {
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(self.serve());
        // Nobody waits for a forecast that is still being worked out.
        runtime.shutdown_background();
        outcome
    }

    async fn serve(self) -> Result<ExitCode> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await;
        let listener = listener.with_context(|| format!("cannot listen on 127.0.0.1:{}", self.port))?;
        let capture = self.source.load(self.namespace.as_deref()).await?;
        capture.note_gaps();
        let (answers, gate) = (Answers::new(capture), Arc::new(Mutex::default()));
        let mut interrupts = Interrupts::new(false)?;
        let port = listener.local_addr()?.port();
        note("The console is read-only. Its link works once: press Enter for another, or Ctrl-C to stop.");
        self.print_link(&gate, port)?;
        tokio::spawn(http::serve(listener, gate.clone(), answers));
        std::thread::spawn(move || while enter_is_pressed() && self.print_link(&gate, port).is_ok() {});
        interrupts.next().await;
        Ok(ExitCode::SUCCESS)
    }

    /// The secret is in the fragment, which a browser sends to nobody.
    fn print_link(&self, gate: &Mutex<Gate>, port: u16) -> Result<()> {
        let link = secret()?;
        let mut fragment = form_urlencoded::Serializer::new(String::new());
        fragment.extend_pairs(self.namespace.iter().map(|namespace| ("namespace", namespace)));
        let url = format!("http://127.0.0.1:{port}/#{}", fragment.append_pair("link", &link).finish());
        gate.lock().offer(link);
        say(if self.output.is_some() { json!({"url": url}).to_string() } else { url });
        Ok(())
    }
}

/// Waits for a line. False once there can be no more.
fn enter_is_pressed() -> bool {
    let is_in_background = || {
        stdin().is_terminal()
            && rustix::termios::tcgetpgrp(stdin()).is_ok_and(|group| group != rustix::process::getpgrp())
    };
    // A job that reads its terminal from the background is stopped.
    while poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], None).is_err() || is_in_background() {
        std::thread::sleep(Duration::from_secs(1));
    }
    stdin().read_line(&mut String::new()).is_ok_and(|length| length > 0)
}

#[expect(clippy::disallowed_methods, reason = "a secret must not follow from a seed")]
fn secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot get random numbers: {error}"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
