//! What a controller, which may be anyone's, may say about a Job.

use berth_api::{JsonExt, Time, find_condition};
use serde_json::Value;

use super::job_spec::check_indexes;
use crate::validate::{Field, Problems};

fn holds(status: &Value, condition: &str) -> bool {
    find_condition(status, condition)["status"] == "True"
}

pub fn check(status: &Field, old_job: &Value, problems: &mut Problems) {
    let (spec, old) = (&old_job["spec"], &old_job["status"]);
    conditions(status, old, problems);
    times(status, old, spec, problems);
    let uncounted =
        || status.each("uncountedTerminatedPods.succeeded").chain(status.each("uncountedTerminatedPods.failed"));
    uncounted().for_each(|uid| _ = problems.required(&uid));
    problems.unique(uncounted());
    if holds(status, "Complete") || holds(status, "Failed") {
        for count in ["active", "terminating"].map(|name| status.at(name)).iter().filter(|count| count.int() > 0) {
            problems.invalid(count, "must be 0 once the Job has finished");
        }
        if uncounted().next().is_some() {
            problems.invalid(&status.at("uncountedTerminatedPods"), "must be empty once the Job has finished");
        }
    }
    if status["ready"].int() > status["active"].int() {
        problems.invalid(&status.at("ready"), "cannot be greater than status.active");
    }
    let is_indexed = spec["completionMode"] == "Indexed";
    let can_shrink = is_indexed && spec["completions"] == spec["parallelism"];
    for name in ["failed", "succeeded"].into_iter().filter(|name| *name == "failed" || !can_shrink) {
        if status[name].int() < old[name].int() {
            problems.invalid(&status.at(name), "cannot decrease");
        }
    }
    let lists = [
        ("completedIndexes", is_indexed, "completionMode Indexed"),
        ("failedIndexes", !spec["backoffLimitPerIndex"].is_null(), "backoffLimitPerIndex"),
    ];
    for (name, is_allowed, need) in lists {
        match status.present(name).filter(|list| **list != old[name]) {
            Some(list) if is_allowed => _ = check_indexes(&list, spec["completions"].int(), problems),
            Some(list) => problems.invalid(&list, format_args!("requires {need}")),
            None => {}
        }
    }
}

fn conditions(status: &Field, old: &Value, problems: &mut Problems) {
    let mut refuse = |why: String| problems.invalid_value(&status.at("conditions"), &"".into(), why);
    for (outcome, herald) in [("Complete", "SuccessCriteriaMet"), ("Failed", "FailureTarget")] {
        if holds(status, outcome) && !holds(status, herald) {
            refuse(format!("{outcome} cannot be True unless {herald} is"));
        }
        for condition in [outcome, herald].into_iter().filter(|it| holds(old, it) && !holds(status, it)) {
            refuse(format!("{condition} must stay True"));
        }
    }
    if holds(status, "SuccessCriteriaMet") && holds(status, "FailureTarget") {
        refuse("SuccessCriteriaMet and FailureTarget cannot both be True".into());
    }
}

fn times(status: &Field, old: &Value, spec: &Value, problems: &mut Problems) {
    let (start, end) = (status.at("startTime"), status.at("completionTime"));
    let is_suspended = spec["suspend"].flag();
    if holds(status, "Complete") == end.is_null() {
        problems.invalid(&end, "must be set when the Job is Complete, and only then");
    } else if Time::of(&end).zip(Time::of(&start)).is_some_and(|(end, start)| end < start) {
        problems.invalid(&end, "must not be before startTime");
    } else if !old["completionTime"].is_null() && !end.is_null() {
        problems.immutable(&end, &old["completionTime"]);
    }
    let is_resuming = holds(old, "Suspended") && !holds(status, "Suspended");
    if !old["startTime"].is_null() && !is_suspended && !is_resuming {
        problems.immutable(&start, &old["startTime"]);
    }
    if (holds(status, "Complete") || holds(status, "Failed")) && !(is_suspended && spec["completions"] == 0) {
        problems.required(&start);
    }
}
