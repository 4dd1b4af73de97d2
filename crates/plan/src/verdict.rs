//! Weighs the runs against each other: what they agree on is certain, and where they part is named.

use std::collections::{BTreeMap, BTreeSet};

use berth_view::counted;
use smol_str::SmolStr;

use crate::base::Base;
use crate::reading::Run;
use crate::text::{some_of, span};
use crate::{Blocker, EventKind, Fate, Forecast, Impact, Move, Operation, Span, Stranded, Verdict, unknowns};

const MOST_ALTERNATIVES: usize = 8;

/// Lower is better.
fn badness(run: &Run) -> (Verdict, bool) {
    (run.verdict, !run.stranded.is_empty())
}

pub fn weigh(base: &Base, operation: &Operation, first: Run, others: Vec<Run>) -> Forecast {
    let runs: Vec<_> = [&first].into_iter().chain(&others).collect();
    let worst = runs.iter().copied().fold(&first, |worst, run| if badness(run) > badness(worst) { run } else { worst });
    let mut depends_on = unknowns::blind_spots(base, operation, worst);
    let verdict = match worst.verdict {
        verdict if runs.iter().any(|run| run.verdict != verdict) => Verdict::Depends,
        Verdict::Finishes if !depends_on.is_empty() => Verdict::Depends,
        verdict => verdict,
    };
    depends_on.extend(forks(&runs, worst));
    let seconds = || runs.iter().filter(|run| run.blockers.is_empty()).map(|run| run.seconds.round() as u64);
    let pending = base.pods().filter(|pod| pod.is_active() && pod.node.is_none());
    let mut forecast = Forecast {
        operation: operation.to_string(),
        verdict,
        summary: String::new(),
        policy: if base.is_berth() { "berth" } else { "kubernetes" },
        runs: runs.len(),
        duration: seconds()
            .min()
            .zip(seconds().max())
            .map(|(best, worst)| Span { best_seconds: best, worst_seconds: worst }),
        events: worst.events.clone(),
        moves: moves(&runs, worst),
        workloads: impacts(&runs, worst),
        blockers: merged(&runs, worst, |run| &run.blockers, cause, |it| &mut it.certain),
        stranded: merged(&runs, worst, |run| &run.stranded, owner, |it| &mut it.certain),
        already_pending: pending.map(|pod| pod.key.full_name()).collect(),
        lost_data: worst.lost_data.clone(),
        staying: worst.staying.clone(),
        depends_on: if verdict == Verdict::Blocks { Vec::new() } else { depends_on },
        unknowns: unknowns::of(base, operation, worst),
    };
    forecast.summary = summary(&forecast, &runs);
    forecast
}

/// Which of a budget's pods it holds is a matter of order, so that is no part of the cause.
fn cause(blocker: &Blocker) -> String {
    let namespace = blocker.object.split_once('/').map_or("", |(namespace, _)| namespace);
    let is_shared = ["Budget", "Replacement", "ComesBack"].contains(&blocker.reason.as_str());
    format!("{} {:?} {}", blocker.reason, blocker.by, if is_shared { namespace } else { &blocker.object })
}

fn owner(stranded: &Stranded) -> String {
    stranded.workload.clone().unwrap_or_else(|| stranded.pod.clone())
}

/// The worst run's findings, and one for each cause that only other runs have.
fn merged<T: Clone>(
    runs: &[&Run],
    worst: &Run,
    findings: fn(&Run) -> &Vec<T>,
    cause: fn(&T) -> String,
    certain: fn(&mut T) -> &mut bool,
) -> Vec<T> {
    let causes: Vec<BTreeSet<_>> = runs.iter().map(|run| findings(run).iter().map(cause).collect()).collect();
    let mut merged = findings(worst).clone();
    let mut seen: BTreeSet<_> = merged.iter().map(cause).collect();
    merged.extend(runs.iter().flat_map(|run| findings(run)).filter(|it| seen.insert(cause(it))).cloned());
    for finding in &mut merged {
        let cause = cause(finding);
        *certain(finding) &= causes.iter().all(|causes| causes.contains(&cause));
    }
    merged
}

/// By workload, the nodes that its new pods are on at the end.
fn homes(run: &Run) -> BTreeSet<(&String, &SmolStr)> {
    run.moves.iter().filter_map(|it| it.workload.as_ref().zip(it.to.as_ref())).collect()
}

fn moves(runs: &[&Run], worst: &Run) -> Vec<Move> {
    let (shown, mut elsewhere) = (homes(worst), BTreeMap::<_, BTreeSet<_>>::new());
    for (workload, node) in runs.iter().flat_map(|run| homes(run)).filter(|home| !shown.contains(home)) {
        elsewhere.entry(workload).or_default().insert(node);
    }
    let with_alternatives = |it: &Move| {
        let nodes = it.workload.as_ref().filter(|_| it.replacement.is_some()).and_then(|name| elsewhere.get(name));
        Move {
            alternatives: nodes.into_iter().flatten().take(MOST_ALTERNATIVES).copied().cloned().collect(),
            ..it.clone()
        }
    };
    worst.moves.iter().map(with_alternatives).collect()
}

/// A workload that only some runs touch, as a victim of preemption say, is listed too.
fn impacts(runs: &[&Run], worst: &Run) -> Vec<Impact> {
    let mut impacts = BTreeMap::new();
    for impact in worst.impacts.iter().chain(runs.iter().flat_map(|run| &run.impacts)) {
        let known = impacts.entry(&impact.name).or_insert_with(|| impact.clone());
        known.lowest = known.lowest.min(impact.lowest);
    }
    impacts.into_values().collect()
}

/// What makes the worst run worse than it might be. Each follows "It depends on".
fn forks(runs: &[&Run], worst: &Run) -> Vec<String> {
    if worst.is_restless {
        return vec!["more than was followed: pods keep coming and going, or there are too many".into()];
    }
    let better = || runs.iter().filter(|run| badness(run) < badness(worst));
    let alike = better().filter(|run| run.is_hopeful == worst.is_hopeful || worst.doubts.is_empty());
    let mut found: Vec<_> = match (alike.min_by_key(|run| badness(run)), better().next()) {
        (Some(better), _) => vec![parting(worst, better)],
        (None, Some(better)) => worst.doubts.union(&better.doubts).cloned().collect(),
        (None, None) => Vec::new(),
    };
    let undecided = worst.stranded.iter().filter(|it| !it.certain);
    found.extend(undecided.map(|it| format!("whether {} gets a node: {}", it.pod, it.message)));
    if worst.verdict == Verdict::Depends && found.is_empty() {
        found.extend(worst.blockers.iter().map(|it| format!("{}, which {}", it.object, it.message)));
    }
    found
}

/// Names the first choice in which a run differs from a better one.
fn parting(worse: &Run, better: &Run) -> String {
    let steps = |run: &Run, kind| -> Vec<(String, SmolStr)> {
        let events = run.events.iter().filter(|event| event.kind == kind);
        events
            .filter_map(|it| Some((it.workload.clone().unwrap_or_else(|| it.object.clone()), it.node.clone()?)))
            .collect()
    };
    let surplus = |one: &Run, other: &Run, kind| {
        let (mut own, mut others) = (steps(one, kind), steps(other, kind));
        own.retain(|step| others.iter().position(|other| other == step).map(|at| others.remove(at)).is_none());
        own
    };
    let (bad, good) = (surplus(worse, better, EventKind::Scheduled), surplus(better, worse, EventKind::Scheduled));
    let victims = surplus(worse, better, EventKind::Preempted);
    if let Some((workload, node)) = bad.first() {
        let rival = good.iter().find(|(_, other)| other == node);
        return match (good.iter().find(|(other, _)| other == workload), rival) {
            (Some((_, other)), _) => {
                format!("a tie or the order: a pod of {workload} may go to {other}, or worse, to {node}")
            }
            (None, Some((rival, _))) => format!("the order: a pod of {workload} may take {node} before one of {rival}"),
            (None, None) => format!("the order: a pod of {workload} may go to {node} first"),
        };
    } else if let Some((workload, node)) = victims.first() {
        return format!("a tie: a pod of {workload} may be preempted on {node}");
    }
    let evictions = |run: &Run| -> Vec<String> {
        run.events.iter().filter(|event| event.kind == EventKind::Evicted).map(|event| event.object.clone()).collect()
    };
    match evictions(worse).into_iter().zip(evictions(better)).find(|(one, other)| one != other) {
        Some((one, other)) => format!("the order: {one} may be evicted before {other}"),
        None => "the order in which pods stop and start".into(),
    }
}

fn summary(forecast: &Forecast, runs: &[&Run]) -> String {
    let time = forecast.duration.map(|duration| format!(" in {}", span(duration))).unwrap_or_default();
    let is_sure = forecast.stranded.iter().any(|it| it.certain);
    let stranded = runs.iter().map(|run| run.stranded.len()).max().unwrap_or(0);
    let lost = forecast.moves.iter().filter(|it| it.fate == Fate::NotReplaced).count();
    let finishing = runs.iter().filter(|run| run.verdict == Verdict::Finishes).count();
    match forecast.verdict {
        Verdict::Finishes if stranded == 0 && forecast.operation.starts_with("drain") && lost > 0 => {
            format!("It finishes{time}, and leaves no pod Pending, but {} without a replacement.", counted(lost, "pod"))
        }
        Verdict::Finishes if stranded == 0 => format!("It finishes{time}, and leaves no pod Pending."),
        Verdict::Finishes => {
            format!(
                "It finishes{time}, but {} {} Pending.",
                if is_sure { "leaves" } else { "may leave" },
                counted(stranded, "pod")
            )
        }
        Verdict::Depends if (1..runs.len()).contains(&finishing) => {
            format!("It finishes in {finishing} of {} runs, and may block.", runs.len())
        }
        Verdict::Depends => "Whether it finishes cannot be told from the snapshot.".into(),
        Verdict::Blocks => {
            let sure = forecast.blockers.iter().any(|it| it.certain);
            let names: BTreeSet<_> =
                forecast.blockers.iter().filter(|it| it.certain == sure).map(|it| &it.object).collect();
            let needs_flags = forecast.operation.starts_with("drain")
                && forecast.blockers.iter().any(|it| ["Unmanaged", "LocalData"].contains(&it.reason.as_str()));
            let rest =
                if needs_flags { " Nothing is evicted without the flags named; the rest assumes them." } else { "" };
            format!("It blocks on {}.{rest}", some_of(&names))
        }
    }
}
