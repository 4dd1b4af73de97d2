//! Sets of completion indexes, written as in `0,3-5`.

use std::collections::BTreeMap;
use std::fmt;

use berth_api::JsonExt;
use berth_view::Pod;
use serde_json::Value;

/// Both a label and an annotation.
pub const INDEX: &str = "batch.kubernetes.io/job-completion-index";

pub fn of_pod(pod: &Pod) -> Option<i64> {
    match pod.labels.get(INDEX) {
        Some(label) => label.parse().ok(),
        None => pod.content()["metadata"]["annotations"][INDEX].text().parse().ok(),
    }
}

/// The last index of each run, by its first. No two runs touch.
#[derive(Clone, Default)]
pub struct Indexes(BTreeMap<i64, i64>);

impl Indexes {
    /// Leaves out those from `completions` on, since a Job may shrink.
    pub fn parse(list: &Value, completions: i64) -> Self {
        let mut indexes = Self::default();
        for run in list.text().split(',') {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            if let (Ok(first), Ok(last)) = (first.parse(), last.parse::<i64>())
                && first < completions
            {
                indexes.add_run(first, last.min(completions - 1));
            }
        }
        indexes
    }

    pub fn add(&mut self, index: i64) {
        if !self.contains(index) {
            self.add_run(index, index);
        }
    }

    fn add_run(&mut self, first: i64, last: i64) {
        let last = self.0.remove(&(last + 1)).unwrap_or(last);
        let first = self.run_with(first - 1).map_or(first, |(earlier, _)| earlier);
        self.0.insert(first, last);
    }

    fn run_with(&self, index: i64) -> Option<(i64, i64)> {
        self.0.range(..=index).next_back().map(|(first, last)| (*first, *last)).filter(|(_, last)| index <= *last)
    }

    pub fn contains(&self, index: i64) -> bool {
        self.run_with(index).is_some()
    }

    pub fn count(&self) -> i64 {
        self.0.iter().map(|(first, last)| last - first + 1).sum()
    }

    pub fn count_shared_with(&self, other: &Self) -> i64 {
        let within = |(first, last): (&i64, &i64)| {
            let overlapping = other.0.range(..=last).rev().take_while(|(_, to)| *to >= first);
            overlapping.map(|(from, to)| to.min(last) - from.max(first) + 1).sum::<i64>()
        };
        self.0.iter().map(within).sum()
    }

    /// The indexes that it lacks, from 0 upwards and without end.
    pub fn gaps(&self) -> impl Iterator<Item = i64> {
        let skip = |index: i64| self.run_with(index).map_or(index, |(_, last)| last + 1);
        std::iter::successors(Some(skip(0)), move |index| Some(skip(index + 1)))
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (first, last)) in self.0.iter().enumerate() {
            f.write_str(if position > 0 { "," } else { "" })?;
            match last - first {
                0 => write!(f, "{first}"),
                1 => write!(f, "{first},{last}"),
                _ => write!(f, "{first}-{last}"),
            }?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_small_set_survives_printing_and_knows_its_gaps() {
        let sample = Indexes::parse(&"1,2,4-6,9-12".into(), 10);
        for bits in 0..1024 {
            let (listed, missing): (Vec<i64>, Vec<i64>) = (0..10).partition(|index| bits >> index & 1 == 1);
            let mut built = Indexes::default();
            listed.iter().rev().step_by(2).chain(&listed).for_each(|index| built.add(*index));
            let read = Indexes::parse(&built.to_string().into(), 10);
            assert_eq!((&read.0, read.count()), (&built.0, listed.len() as i64));
            assert_eq!(read.gaps().take_while(|index| *index < 10).collect::<Vec<_>>(), missing);
            let shared = listed.iter().filter(|index| [1, 2, 4, 5, 6, 9].contains(*index)).count();
            assert_eq!(read.count_shared_with(&sample), shared as i64);
        }
        assert_eq!(sample.to_string(), "1,2,4-6,9");
    }
}
