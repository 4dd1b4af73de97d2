//! `berth hello`: the program in the built-in image. A tiny web server, with switches that tests find handy.

use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};

use crate::output::say;

const MAX_REQUEST_BYTES: u64 = 16 << 10;

/// Answer HTTP requests with a greeting
#[derive(clap::Args)]
pub struct Hello {
    #[arg(long, default_value_t = 8080)]
    port: u16,
    #[arg(long, env = "GREETING", default_value = "Hello")]
    greeting: String,
    /// Print this file first
    #[arg(long, value_name = "FILE")]
    print: Vec<String>,
    /// Fill this much memory first
    #[arg(long, value_name = "MIB", default_value_t = 0)]
    allocate: u16,
    /// Exit with this status instead of serving
    #[arg(long, value_name = "STATUS")]
    exit: Option<u8>,
    /// Keep serving after SIGTERM
    #[arg(long)]
    ignore_term: bool,
}

impl Hello {
    pub fn run(self) -> Result<ExitCode> {
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(self.serve())
    }

    async fn serve(self) -> Result<ExitCode> {
        let mut terminate = signal(SignalKind::terminate())?;
        let _ballast = std::hint::black_box(vec![1_u8; usize::from(self.allocate) << 20]);
        let greeting = format!("{} from {}", self.greeting, rustix::system::uname().nodename().to_string_lossy());
        let listener = TcpListener::bind(("0.0.0.0", self.port))
            .await
            .with_context(|| format!("cannot listen on port {}", self.port))?;
        say(&greeting);
        for path in &self.print {
            say(String::from_utf8_lossy(&std::fs::read(path).with_context(|| format!("cannot read {path}"))?));
        }
        if let Some(status) = self.exit {
            return Ok(status.into());
        }
        loop {
            tokio::select! {
                Ok((stream, _)) = listener.accept() => drop(tokio::spawn(answer(stream, greeting.clone()))),
                _ = terminate.recv() => {
                    say("Got SIGTERM");
                    if !self.ignore_term {
                        return Ok(ExitCode::SUCCESS);
                    }
                }
            }
        }
    }
}

async fn answer(mut stream: TcpStream, greeting: String) -> std::io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: {}\r\nConnection: close",
        greeting.len() + 1
    );
    stream.write_all(format!("{head}\r\n\r\n{greeting}\n").as_bytes()).await
}
