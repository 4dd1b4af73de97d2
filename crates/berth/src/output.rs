//! Printing. A closed pipe is no reason to stop a cluster, so errors are ignored.

use std::fmt::Display;
use std::io::Write;

/// The result of a command, on standard output.
pub fn say(line: impl Display) {
    writeln!(std::io::stdout(), "{}", printable(line)).ok();
}

/// Progress and problems, on standard error.
pub fn note(line: impl Display) {
    writeln!(std::io::stderr(), "{}", printable(line)).ok();
}

/// Text from a cluster or a file must not steer the terminal.
fn printable(line: impl Display) -> String {
    line.to_string().split('\n').map(berth_snapshot::printable).collect::<Vec<_>>().join("\n")
}

pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line =
        |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

pub fn start_logging() {
    let level = std::env::var("BERTH_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(tracing::Level::WARN);
    tracing_subscriber::fmt().with_max_level(level).with_target(false).with_writer(std::io::stderr).init();
}
