//! CronJob.

use berth_api::JsonExt;
use serde_json::Value;

use super::disabled::{self, Dropped};
use super::{advise_on_name, job_spec, schedule, template};
use crate::strategy::Strategy;
use crate::table::{Column, age, text_or};
use crate::validate::{Field, Problems};

/// The name of each Job is 11 characters longer, and must fit in a label.
const MAX_NAME: usize = 52;

const COLUMNS: &[Column] = &[
    Column::NAME,
    Column::new("Schedule", |it, _| it["spec"]["schedule"].text().into()),
    Column::new("Timezone", |it, _| text_or(&it["spec"]["timeZone"], "<none>")),
    Column::new("Suspend", |it, _| if it["spec"]["suspend"].flag() { "True" } else { "False" }.into()),
    Column::new("Active", |it, _| it["status"]["active"].items().len().into()),
    Column::new("Last Schedule", |it, now| {
        it["status"].get("lastScheduleTime").map_or("<none>".into(), |time| age(time, now).into())
    }),
    Column::AGE,
    Column::wide("Containers", |it, _| template::of_containers(&it["spec"]["jobTemplate"]["spec"], "name")),
    Column::wide("Images", |it, _| template::of_containers(&it["spec"]["jobTemplate"]["spec"], "image")),
    Column::wide("Selector", |_, _| "<none>".into()),
];

pub struct CronJob;

impl Strategy for CronJob {
    fn default(&self, cron_job: &mut Value) {
        let spec = &mut cron_job["spec"];
        spec.or_set("concurrencyPolicy", "Allow");
        spec.or_set("suspend", false);
        spec.or_set("successfulJobsHistoryLimit", 3);
        spec.or_set("failedJobsHistoryLimit", 1);
        job_spec::default(&mut spec["jobTemplate"]["spec"]);
    }

    fn drop_disabled(&self, cron_job: &mut Value) -> Dropped {
        disabled::pod_spec(cron_job, "/spec/jobTemplate/spec/template/spec")
    }

    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        if name.len() > MAX_NAME { Err("must be no more than 52 characters") } else { berth_api::check_subdomain(name) }
    }

    fn validate(&self, cron_job: &Field, problems: &mut Problems) {
        let (spec, job) = (cron_job.at("spec"), cron_job.at("spec.jobTemplate.spec"));
        problems.required_text(&spec.at("schedule"), schedule::check);
        problems.text(&spec.at("timeZone"), schedule::check_time_zone);
        problems.one_of(&spec.at("concurrencyPolicy"), &["Allow", "Forbid", "Replace"]);
        problems.all_non_negative(
            &spec,
            &["startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"],
        );
        job_spec::check(&job, problems);
        problems.all_forbidden(&job, &["selector"], "is generated for each Job");
        if job["manualSelector"].flag() {
            problems.invalid(&job.at("manualSelector"), "must be false");
        }
        advise_on_name(cron_job, problems);
    }

    fn validate_update(&self, cron_job: &Field, old: &Value, problems: &mut Problems) {
        template::advise_once(cron_job, old, problems);
    }

    fn has_generation(&self) -> bool {
        true
    }

    fn columns(&self) -> &[Column] {
        COLUMNS
    }
}
