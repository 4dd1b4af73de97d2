//! A forecast for the terminal.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use berth_snapshot::printable;
use smol_str::SmolStr;

use crate::{EventKind, Fate, Forecast, Impact, Move, Span};

const MOST_NAMES: usize = 3;
const MOST_LINES: usize = 40;

/// The first few, and how many more there are.
pub fn some_of<T: Display>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(MOST_NAMES).map(|name| name.to_string()).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

pub fn span(Span { best_seconds, worst_seconds }: Span) -> String {
    let (best, worst) = (clock(best_seconds), clock(worst_seconds));
    if best == worst { best } else { format!("{best} to {worst}") }
}

fn clock(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7200 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

impl Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", printable(&self.operation), printable(&self.summary))?;
        let maybe = |certain| if certain { "" } else { "maybe: " };
        let blockers =
            self.blockers.iter().map(|it| vec![format!("{}{} {}", maybe(it.certain), it.object, it.message)]);
        section(f, "Blockers", blockers)?;
        section(f, "It depends on", self.depends_on.iter().map(|it| vec![it.clone()]))?;
        let stranded = self.stranded.iter().map(|it| vec![format!("{}{}: {}", maybe(it.certain), it.pod, it.message)]);
        section(f, "Left Pending", stranded)?;
        let lost = self
            .lost_data
            .iter()
            .map(|it| vec![format!("{}: {} volume {} {}", it.pod, it.kind, it.volume, it.message)]);
        section(f, "Local data", lost)?;
        let events = self.events.iter().filter(|event| event.kind != EventKind::Created);
        section(f, "Events, at worst", events.map(|it| vec![clock(it.seconds as u64), it.text.clone()]))?;
        section(f, "Pods", self.moves.iter().map(move_row))?;
        let heads = ["", "WANTED", "READY NOW", "LOWEST", "AFTER", "ZONES AFTER"].map(String::from).to_vec();
        let heads = Some(heads).filter(|_| !self.workloads.is_empty());
        section(f, "Workloads", heads.into_iter().chain(self.workloads.iter().map(impact_row)))?;
        let mut staying = BTreeMap::<_, Vec<_>>::new();
        self.staying.iter().for_each(|it| staying.entry(&it.message).or_default().push(&it.pod));
        section(f, "Staying", staying.into_iter().map(|(why, pods)| vec![format!("{}: {why}", some_of(pods))]))?;
        let pending = Some(vec![some_of(&self.already_pending)]).filter(|_| !self.already_pending.is_empty());
        section(f, "Already Pending", pending.into_iter())?;
        section(f, "Not known", self.unknowns.iter().map(|it| vec![it.clone()]))
    }
}

fn move_row(it: &Move) -> Vec<String> {
    let end = match (it.fate, it.to.as_deref().unwrap_or_default()) {
        (Fate::Ready, node) => node.into(),
        (Fate::Unready, node) => format!("{node}, not ready"),
        (Fate::Pending, _) => "Pending".into(),
        (Fate::NotReplaced, _) => "not replaced".into(),
        (Fate::Unknown, _) => "not known".into(),
    };
    let others =
        if it.alternatives.is_empty() { String::new() } else { format!(" (or {})", some_of(&it.alternatives)) };
    let from = it.from.as_deref().unwrap_or(if it.pod.is_some() { "Pending" } else { "new" });
    vec![it.pod.clone().or(it.replacement.clone()).unwrap_or_default(), format!("{from} -> {end}{others}")]
}

fn impact_row(it: &Impact) -> Vec<String> {
    let zone = |(zone, pods): (&SmolStr, &i64)| format!("{}: {pods}", if zone.is_empty() { "none" } else { zone });
    let counts = [it.wanted, it.before, it.lowest, it.after].map(|count| count.to_string());
    [it.name.clone()]
        .into_iter()
        .chain(counts)
        .chain([it.spread.iter().map(zone).collect::<Vec<_>>().join(", ")])
        .collect()
}

/// Lines up the columns. A section without rows is left out.
fn section(f: &mut fmt::Formatter<'_>, title: &str, mut rows: impl Iterator<Item = Vec<String>>) -> fmt::Result {
    let shown: Vec<_> = rows.by_ref().take(MOST_LINES).collect();
    if !shown.is_empty() {
        write!(f, "\n\n{title}")?;
    }
    let width = |column: usize| shown.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    for row in &shown {
        let pad = |(column, cell): (usize, &String)| {
            format!("  {cell}{}", " ".repeat(width(column).unwrap_or(0) - cell.chars().count()))
        };
        write!(f, "\n{}", printable(row.iter().enumerate().map(pad).collect::<String>().trim_end()))?;
    }
    match rows.count() {
        0 => Ok(()),
        more => write!(f, "\n  and {more} more; -o json has them all"),
    }
}
