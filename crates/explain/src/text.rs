//! Answers as a terminal shows them.

use std::fmt::{self, Display, Formatter};

use berth_snapshot::printable;

use crate::words::{count, list};
use crate::{Answer, Finding, Link, Reference, Survey, Verdict};

const WIDTH: usize = 116;
const MAX_PROBLEMS_SHOWN: usize = 5;

impl Display for Reference {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key().full_name())
    }
}

impl Display for Answer {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut page = Page::default();
        if self.findings.is_empty() {
            page.wrap("", &format!("{}.", self.summary));
        }
        for finding in &self.findings {
            page.gap();
            page.chain(&finding.chain);
            page.gap();
            page.wrap("  Cause     ", &format!("{}{}", finding.cause, remarks(finding)));
            for (index, line) in finding.evidence.iter().enumerate() {
                page.wrap(if index == 0 { "  Evidence  " } else { "            " }, line);
            }
            page.fixes(["  Fix       ", "  Or        "], finding);
        }
        page.finish(&self.unknowns, f)
    }
}

impl Display for Survey {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut page = Page::default();
        if self.groups.is_empty() {
            page.wrap("", "Nothing is wrong.");
        }
        for group in &self.groups {
            page.gap();
            page.wrap("", &format!("{}: {}", group.cause, count(group.problems.len(), "problem")));
            for problem in group.problems.iter().take(MAX_PROBLEMS_SHOWN) {
                let Some(root) = problem.finding.chain.last() else { continue };
                page.wrap("  ", &format!("{} {}{}", root.object, root.state, remarks(&problem.finding)));
                let others: Vec<_> = problem.affected.iter().filter(|object| **object != root.object).collect();
                if !others.is_empty() {
                    page.wrap("    Affects  ", &list(others));
                }
                page.fixes(["    Fix      "], &problem.finding);
            }
            if let Some(more) = group.problems.len().checked_sub(MAX_PROBLEMS_SHOWN).filter(|more| *more > 0) {
                page.wrap("  ", &format!("and {more} more, which -o json lists"));
            }
        }
        page.finish(&self.unknowns, f)
    }
}

fn remarks(finding: &Finding) -> String {
    let verdict = match finding.verdict {
        Verdict::Waiting => Some("should pass by itself"),
        Verdict::Warning => Some("a warning"),
        _ => None,
    };
    let remarks: Vec<_> = finding.likely.then_some("likely").into_iter().chain(verdict).collect();
    if remarks.is_empty() { String::new() } else { format!(" ({})", remarks.join("; ")) }
}

#[derive(Default)]
struct Page(Vec<String>);

impl Page {
    fn gap(&mut self) {
        if !self.0.is_empty() {
            self.0.push(String::new());
        }
    }

    fn wrap(&mut self, label: &str, text: &str) {
        let (mut line, mut is_bare) = (label.to_owned(), true);
        for word in printable(text).split_whitespace() {
            if !is_bare && line.chars().count() + word.chars().count() >= WIDTH {
                self.0.push(std::mem::replace(&mut line, " ".repeat(label.len() + 2)));
            } else if !is_bare {
                line.push(' ');
            }
            line.push_str(word);
            is_bare = false;
        }
        self.0.push(line);
    }

    /// A namespace is named where it changes.
    fn chain(&mut self, chain: &[Link]) {
        let mut namespace = None;
        for Link { object, state } in chain {
            let label = if namespace.is_none() { "" } else { "  because " };
            match namespace.replace(&object.namespace) == Some(&object.namespace) {
                true => self.wrap(label, &format!("{} {} {state}", object.kind, object.name)),
                false => self.wrap(label, &format!("{object} {state}")),
            }
        }
    }

    /// A survey has one label, and so shows one fix. Commands stay on one line, to be copied.
    fn fixes<const N: usize>(&mut self, labels: [&str; N], finding: &Finding) {
        for (index, fix) in finding.fixes.iter().enumerate().take(if N == 1 { 1 } else { usize::MAX }) {
            let label = labels[index.min(N - 1)];
            self.wrap(label, &fix.text);
            self.0.extend(
                fix.command.iter().map(|command| format!("{}$ {}", " ".repeat(label.len()), printable(command))),
            );
        }
    }

    fn finish(mut self, unknowns: &[String], f: &mut Formatter<'_>) -> fmt::Result {
        for (index, unknown) in unknowns.iter().enumerate() {
            if index == 0 {
                self.gap();
            }
            self.wrap(if index == 0 { "  Unknown   " } else { "            " }, unknown);
        }
        f.write_str(&self.0.join("\n"))
    }
}
