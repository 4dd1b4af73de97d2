//! Jobs.

use super::*;

const INDEX: &str = "batch.kubernetes.io/job-completion-index";

fn job(name: &str, mut fields: Value) -> Value {
    let spec = spec(json!({}), json!({"restartPolicy": "Never"}));
    fields["template"]["metadata"].set("labels", json!({"app": name}));
    fields["template"].or_set("spec", spec);
    json!({"metadata": {"name": name}, "spec": fields})
}

fn indexed(name: &str, count: u32, mut fields: Value) -> Value {
    fields.set("completionMode", "Indexed");
    fields.set("completions", count);
    fields.set("parallelism", count);
    job(name, fields)
}

/// Waits until so many pods of the Job are bound and have not ended. They are in the order of their indexes.
#[track_caller]
fn running(cluster: &Cluster, job: &str, count: usize) -> Vec<String> {
    until_some(&format!("{count} pods of {job} run"), || {
        let pods = cluster.pods_of(job);
        let pods = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending");
        Some(pods.map(|pod| name_of(pod).to_owned()).collect::<Vec<_>>()).filter(|names| names.len() == count)
    })
}

fn on_exit(action: &str, code: i64) -> Value {
    json!({"action": action, "onExitCodes": {"operator": "In", "values": [code]}})
}

#[test]
fn jobs_complete_fail_and_expire_on_a_node() {
    let cluster = simulated("1");
    let script =
        |name: &str, value: &str| json!({"metadata": {"annotations": {format!("simulated.berth.dev/{name}"): value}}});
    let done = script("exit-code", "0");
    let sum = cluster.create(JOBS, job("sum", json!({"completions": 5, "parallelism": 2, "template": done})));
    let parts = cluster.create(JOBS, indexed("parts", 3, json!({"template": done})));
    let slow = cluster.create(JOBS, job("slow", json!({"activeDeadlineSeconds": 1})));
    let broken = cluster.create(JOBS, job("broken", json!({"backoffLimit": 0, "template": script("exit-code", "1")})));
    let mut looping = job("looping", json!({"backoffLimit": 1, "template": script("exit-code", "1")}));
    looping["spec"]["template"]["spec"].set("restartPolicy", "OnFailure");
    let looping = cluster.create(JOBS, looping);

    let status = wait_reason(&cluster, &sum, "Complete", "CompletionsReached")["status"].take();
    assert_eq!((status["succeeded"].int(), status["completionTime"].is_string()), (5, true));
    assert_eq!(
        cluster.pods_of("sum").iter().map(|pod| pod["metadata"]["finalizers"].is_null()).collect::<Vec<_>>(),
        [true; 5]
    );
    assert_eq!(wait_reason(&cluster, &parts, "Complete", "CompletionsReached")["status"]["completedIndexes"], "0-2");
    let pod = cluster.pods_of("parts").remove(1);
    assert_eq!([&pod["metadata"]["annotations"][INDEX], &pod["spec"]["hostname"]], ["1", "parts-1"]);
    assert_eq!(pod["spec"]["containers"][0]["env"][0]["name"], "JOB_COMPLETION_INDEX");
    wait_reason(&cluster, &slow, "Failed", "DeadlineExceeded");
    assert_eq!(wait_reason(&cluster, &broken, "Failed", "BackoffLimitExceeded")["status"]["failed"], 1);
    wait_reason(&cluster, &looping, "Failed", "BackoffLimitExceeded");

    cluster.patch(&sum, json!({"spec": {"ttlSecondsAfterFinished": 1}}));
    cluster.wait_gone(&sum);
    assert!(cluster.list(&format!("{PODS}?labelSelector=app=sum")).is_empty());
}

#[test]
fn failure_and_success_policies_end_a_job_early_once_its_pods_have_stopped() {
    let cluster = by_hand();
    let policy = json!({"podFailurePolicy": {"rules": [on_exit("FailJob", 42)]}});
    let path = cluster.create(JOBS, indexed("fatal", 2, policy));
    let pods = running(&cluster, "fatal", 2);
    end_pod(&cluster, &pods[0], 42);
    let status = wait_counts(&cluster, &path, json!({"terminating": 1, "failed": 1}))["status"].take();
    assert!(find_condition(&status, "FailureTarget")["message"].text().contains("exit code 42"), "{status}");
    assert!(find_condition(&status, "Failed").is_null());
    end_pod(&cluster, &pods[1], 143);
    assert_eq!(wait_reason(&cluster, &path, "Failed", "PodFailurePolicy")["status"]["failed"], 2);

    for (name, rule) in [("count", json!({"succeededCount": 2})), ("listed", json!({"succeededIndexes": "0,2"}))] {
        let path = cluster.create(JOBS, indexed(name, 3, json!({"successPolicy": {"rules": [rule]}})));
        let pods = running(&cluster, name, 3);
        end_pod(&cluster, &pods[0], 0);
        assert!(wait_counts(&cluster, &path, json!({"succeeded": 1}))["status"]["conditions"].is_null());
        end_pod(&cluster, &pods[2], 0);
        release_pod(&cluster, &pods[1]);
        let status = wait_reason(&cluster, &path, "Complete", "SuccessPolicy")["status"].take();
        assert_eq!((status["completedIndexes"].text(), status["failed"].int()), ("0,2", 0));
    }

    let path = cluster.create(JOBS, indexed("few", 2, json!({"backoffLimitPerIndex": 0, "maxFailedIndexes": 0})));
    let pods = running(&cluster, "few", 2);
    end_pod(&cluster, &pods[1], 1);
    release_pod(&cluster, &pods[0]);
    // The pod that the Job stopped has failed too.
    assert_eq!(wait_reason(&cluster, &path, "Failed", "MaxFailedIndexesExceeded")["status"]["failedIndexes"], "0,1");
}

#[test]
fn each_index_has_its_own_failures_which_a_restart_keeps() {
    let mut cluster = by_hand();
    let rules =
        json!([{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}, on_exit("FailIndex", 42)]);
    let path = cluster
        .create(JOBS, indexed("parts", 3, json!({"backoffLimitPerIndex": 1, "podFailurePolicy": {"rules": rules}})));
    let pods = running(&cluster, "parts", 3);
    cluster.mark_ready(&pods[0]);
    assert_eq!(cluster.evict(&pods[0]).0, 201);
    for (pod, code) in pods.iter().zip([143, 1, 42]) {
        end_pod(&cluster, pod, code);
    }
    cluster.restart();
    let pods = running(&cluster, "parts", 2);
    let failures = |pod: &str| {
        cluster.get(&format!("{PODS}/{pod}"))["metadata"]["annotations"]["batch.kubernetes.io/job-index-failure-count"]
            .take()
    };
    assert_eq!([failures(&pods[0]), failures(&pods[1])], ["0", "1"]);
    end_pod(&cluster, &pods[0], 0);
    end_pod(&cluster, &pods[1], 1);
    let status = wait_reason(&cluster, &path, "Failed", "FailedIndexes")["status"].take();
    assert_eq!([&status["completedIndexes"], &status["failedIndexes"]], ["0", "1,2"]);
    assert_eq!([&status["succeeded"], &status["failed"]], [1, 3]);
}

#[test]
fn a_job_adopts_releases_suspends_and_lets_its_pods_go() {
    let cluster = by_hand();
    let foreign = cluster.create(JOBS, job("foreign", json!({"managedBy": "example.com/queue"})));
    let path = cluster.create(JOBS, job("queue", json!({"parallelism": 2, "podReplacementPolicy": "Failed"})));
    let pod = format!("{PODS}/{}", running(&cluster, "queue", 2)[0]);
    cluster.patch(&pod, json!({"metadata": {"ownerReferences": null}}));
    cluster.wait(&pod, "is adopted", |it| it["metadata"]["ownerReferences"][0]["name"] == "queue");
    cluster.patch(&pod, json!({"metadata": {"labels": null}}));
    cluster.wait(&pod, "is released", |it| {
        it["metadata"]["ownerReferences"].is_null() && it["metadata"]["finalizers"].is_null()
    });

    let pods = running(&cluster, "queue", 2);
    cluster.patch(&path, json!({"spec": {"suspend": true}}));
    wait_counts(&cluster, &path, json!({"active": 0, "terminating": 2}));
    cluster.patch(&path, json!({"spec": {"suspend": false}}));
    wait_reason(&cluster, &path, "Suspended", "JobResumed");
    release_pod(&cluster, &pods[0]);
    wait_counts(&cluster, &path, json!({"active": 1, "terminating": 1, "failed": 0}));

    let last = running(&cluster, "queue", 1).remove(0);
    cluster.delete(&format!("{path}?propagationPolicy=Background"));
    release_pod(&cluster, &last);
    cluster.wait_gone(&format!("{PODS}/{last}"));
    assert_eq!((cluster.get(&foreign)["status"].take(), cluster.pods_of("foreign").len()), (json!({}), 0));
}

#[test]
fn a_refused_pod_is_explained_in_one_event() {
    let cluster = by_hand();
    let enforce = |level: Value| json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}});
    cluster.patch(&format!("{NAMESPACES}/default"), enforce("restricted".into()));
    cluster.create(JOBS, job("sum", json!({})));
    let events = "/api/v1/namespaces/default/events?fieldSelector=reason=FailedCreate";
    let events = cluster.wait(events, "repeats", |it| it["items"][0]["count"].int() > 1)["items"].take();
    assert!(events.items().len() == 1 && events[0]["message"].text().contains("PodSecurity"), "{events}");
    cluster.patch(&format!("{NAMESPACES}/default"), enforce(Value::Null));
    running(&cluster, "sum", 1);
}
