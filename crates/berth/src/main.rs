//! The `berth` command.

mod address;
mod backup;
mod capture;
mod check;
mod client;
mod cluster;
mod configure;
mod console;
mod data_dir;
mod down;
mod drain;
mod duration;
mod engine;
mod hello;
mod image;
mod join;
mod local;
mod machines;
mod manifests;
mod node;
mod output;
mod plan;
mod progress;
mod release;
mod servers;
mod simulated;
mod token;
mod up;
mod usage;
mod why;

use std::path::PathBuf;
use std::process::ExitCode;

use berth_api::Clock;
use clap::{CommandFactory, Parser, Subcommand};
use rustix::fs::Mode;

/// A write makes and drops thousands of small values. In a large cluster, glibc's allocator fragments and slows.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Kubernetes-compatible container orchestrator in one small binary.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Up(Box<up::Up>),
    Down(down::Down),
    Drain(drain::Drain),
    Why(why::Why),
    Plan(plan::Plan),
    Gather(capture::Gather),
    Console(console::Console),
    Check(check::Check),
    Backup(backup::Backup),
    Restore(backup::Restore),
    /// Make the tokens with which machines join
    #[command(subcommand)]
    Token(token::Token),
    Join(join::Join),
    /// Load and list the node's images
    #[command(subcommand)]
    Image(image::Image),
    /// Build the releases to which a cluster upgrades
    #[command(subcommand)]
    Release(release::Release),
    /// Print a script that completes berth's commands in a shell
    #[command(after_help = "Example:\n  berth completions bash > /etc/bash_completion.d/berth")]
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Hello(hello::Hello),
    #[command(hide = true, name = local::INIT_COMMAND)]
    Init(local::Init),
    #[command(hide = true, name = berth_runtime::SHIM_COMMAND)]
    Shim {
        folder: PathBuf,
    },
}

fn main() -> ExitCode {
    // Files made for containers must be readable in them. Secrets are kept by the modes that they ask for.
    rustix::process::umask(Mode::from_raw_mode(0o022));
    let outcome = release::hand_over().transpose().unwrap_or_else(|| run(Cli::parse().command));
    outcome.unwrap_or_else(|error| {
        output::note(format_args!("berth: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Up(up) => up.run(),
        Command::Down(down) => down.run().map(|()| ExitCode::SUCCESS),
        Command::Drain(drain) => drain.run(),
        Command::Why(why) => why.run(),
        Command::Gather(gather) => gather.run().map(|()| ExitCode::SUCCESS),
        Command::Plan(plan) => plan.run(),
        Command::Console(console) => console.run(),
        Command::Check(check) => check.run(),
        Command::Backup(backup) => backup.run().map(|()| ExitCode::SUCCESS),
        Command::Restore(restore) => restore.run().map(|()| ExitCode::SUCCESS),
        Command::Token(token) => token.run().map(|()| ExitCode::SUCCESS),
        Command::Join(join) => join.run().map(|()| ExitCode::SUCCESS),
        Command::Image(image) => image.run().map(|()| ExitCode::SUCCESS),
        Command::Release(release) => release.run().map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "berth", &mut script);
            output::say(String::from_utf8_lossy(&script).trim_end());
            Ok(ExitCode::SUCCESS)
        }
        Command::Hello(hello) => hello.run(),
        Command::Init(init) => init.run().map(|()| ExitCode::SUCCESS),
        Command::Shim { folder } => {
            berth_runtime::run_shim(folder, &real_clock()).map(|()| ExitCode::SUCCESS).map_err(Into::into)
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "the binary owns the real clock")]
fn real_clock() -> Clock {
    Clock::real()
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
