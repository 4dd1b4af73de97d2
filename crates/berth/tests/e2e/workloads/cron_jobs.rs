//! CronJobs.

use super::*;

const CRON_JOBS: &str = "/apis/batch/v1/namespaces/default/cronjobs";

/// Its Jobs have the label `app=NAME`, and never end in a cluster without nodes unless they need no completions.
fn create(cluster: &Cluster, name: &str, completions: u32, mut fields: Value) -> String {
    let template = json!({"spec": spec(json!({}), json!({"restartPolicy": "Never"}))});
    let job =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"completions": completions, "template": template}});
    fields.set("jobTemplate", job);
    fields.or_set("schedule", "@every 1s");
    cluster.create(CRON_JOBS, json!({"metadata": {"name": name}, "spec": fields}))
}

fn jobs_of(cluster: &Cluster, name: &str) -> Vec<Value> {
    cluster.list(&format!("{JOBS}?labelSelector=app={name}"))
}

#[test]
fn policies_say_how_many_jobs_run_and_are_kept() {
    let cluster = Cluster::control_plane();
    create(&cluster, "paused", 1, json!({"suspend": true}));
    create(&cluster, "never", 1, json!({"schedule": "0 0 30 2 *"}));
    create(&cluster, "forbid", 1, json!({"concurrencyPolicy": "Forbid"}));
    create(&cluster, "replace", 1, json!({"concurrencyPolicy": "Replace"}));
    let allow = create(&cluster, "allow", 1, json!({}));
    let brief = create(&cluster, "brief", 0, json!({"successfulJobsHistoryLimit": 1}));

    cluster.wait(&allow, "runs two at once", |it| it["status"]["active"].items().len() > 1);
    cluster.wait_event("forbid", "JobAlreadyActive");
    cluster.wait_event("replace", "SuccessfulDelete");
    assert!(jobs_of(&cluster, "replace").len() <= 1);
    assert_eq!([jobs_of(&cluster, "forbid").len(), jobs_of(&cluster, "paused").len()], [1, 0]);
    assert!(cluster.wait_event("never", "InvalidSchedule").contains("spec.schedule"));

    cluster.wait_event("brief", "SuccessfulDelete");
    let status = cluster.patch(&brief, json!({"spec": {"suspend": true}}))["status"].take();
    until("one Job is kept", || jobs_of(&cluster, "brief").len() == 1);
    assert!(status["lastScheduleTime"].is_string(), "{status}");
    cluster.wait(&brief, "has succeeded", |it| it["status"]["lastSuccessfulTime"].is_string());
}

#[test]
fn the_last_missed_slot_is_made_up_for_in_its_time_zone_unless_it_is_too_late() {
    let cluster = Cluster::control_plane();
    for (name, deadline) in [("late", None), ("missed", Some(1))] {
        let fields = json!({"schedule": "0 9 29 2 *", "timeZone": "Asia/Tokyo", "startingDeadlineSeconds": deadline});
        let path = create(&cluster, name, 1, fields);
        cluster.patch(&format!("{path}/status"), json!({"status": {"lastScheduleTime": "2001-01-01T00:00:00Z"}}));
    }
    let status =
        cluster.wait(&format!("{CRON_JOBS}/late"), "has run", |it| it["status"]["active"].is_array())["status"].take();
    assert!(status["lastScheduleTime"].text().ends_with("-02-29T00:00:00Z"), "{status}");
    let slot =
        jobs_of(&cluster, "late")[0]["metadata"]["annotations"]["batch.kubernetes.io/cronjob-scheduled-timestamp"]
            .take();
    assert!(slot.text().ends_with("-02-29T09:00:00+09:00"), "{slot}");
    assert!(cluster.wait_event("missed", "MissSchedule").contains("startingDeadlineSeconds"));
    assert_eq!(cluster.list(JOBS).len(), 1);
}
