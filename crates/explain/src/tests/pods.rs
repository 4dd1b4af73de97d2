//! States of pods that are hard to plant.

use super::*;

fn pod(container: &str, phase: &str, status: &str) -> String {
    format!(
        "{NODE}---
apiVersion: v1
kind: Pod
metadata: {{name: app, creationTimestamp: '2026-01-01T08:00:00Z'}}
spec: {{nodeName: n1, restartPolicy: Always, containers: [{{name: main, image: app, {container}}}]}}
status: {{{phase}, containerStatuses: [{{name: main, {status}}}]}}
"
    )
}

fn not_created(limit: &str, message: &str) -> Finding {
    let status = format!("state: {{waiting: {{reason: CreateContainerError, message: '{message}'}}}}");
    let yaml = pod(&format!("resources: {{limits: {{{limit}}}}}"), "phase: Pending", &status);
    ask(&cluster(&yaml), "pod/app").findings.remove(0)
}

#[test]
fn an_early_death_is_likely_the_memory_limit() {
    for message in [
        "container create failed: container_linux.go:348: starting container process caused \"write init-p: broken pipe\"",
        "OCI runtime create failed: runc create failed: read init-p: connection reset by peer",
        "runc create failed: unable to start container process: cannot get the final PID from pipe: EOF",
        "error reading container (probably exited) json message: EOF",
    ] {
        let finding = not_created("memory: 4Mi", message);
        assert_eq!((finding.cause, finding.likely), (Cause::MemoryLimitTooLow, true), "{message}");
        assert!(finding.fixes[0].text.contains("spec.containers[0].resources.limits.memory"));
        for roomy in ["", "memory: 2Gi"] {
            assert_eq!(not_created(roomy, message).cause, Cause::StartFailed);
        }
    }
    assert_eq!(not_created("memory: 4Mi", "reading the layer: connection reset by peer").cause, Cause::StartFailed);
}

#[test]
fn a_pod_is_in_a_loop_until_it_outlives_its_last_run() {
    let running_since = |time: &str| {
        let last =
            "{reason: OOMKilled, exitCode: 137, startedAt: '2026-01-01T11:40:00Z', finishedAt: '2026-01-01T11:42:00Z'}";
        let status = format!(
            "ready: true, restartCount: 5, state: {{running: {{startedAt: '{time}'}}}}, lastState: {{terminated: {last}}}"
        );
        let ready = "phase: Running, conditions: [{type: Ready, status: 'True'}]";
        cluster(&pod("resources: {limits: {memory: 1Gi}}", ready, &status))
    };
    let (looping, recovered) = (running_since("2026-01-01T11:58:00Z"), running_since("2026-01-01T11:45:00Z"));
    assert_eq!(ask(&looping, "pod/app").cause(), Some(Cause::OutOfMemory));
    assert_eq!(Explainer::new(&looping).survey(None).groups[0].cause, Cause::OutOfMemory);
    assert_eq!(ask(&recovered, "pod/app").verdict, Verdict::Healthy);
}

#[test]
fn a_kind_that_was_not_captured_is_not_called_missing() {
    let yaml = "
apiVersion: v1
kind: Pod
metadata: {name: app}
spec: {containers: [{name: main}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}
status: {conditions: [{type: PodScheduled, status: 'False', message: '0/9 nodes are available: 9 Insufficient cpu.'}]}
";
    let answer = ask(&partial(yaml), "pod/app");
    assert_eq!((answer.cause(), answer.findings[0].likely), (Some(Cause::InsufficientResources), true));
    assert!(answer.unknowns.iter().any(|line| line.contains("persistentvolumeclaims")), "{answer}");
    assert_eq!(ask(&cluster(yaml), "pod/app").cause(), Some(Cause::ClaimMissing));
}

#[test]
fn the_nodes_word_decides_about_a_secret_that_was_not_captured() {
    let status = "state: {waiting: {reason: CreateContainerConfigError, message: 'secret \"b\" not found'}}";
    let yaml = pod("envFrom: [{secretRef: {name: a}}, {secretRef: {name: b}}]", "phase: Pending", status);
    assert_eq!(ask(&partial(&yaml), "pod/app").findings[0].reason, "Secret default/b does not exist");
}

#[test]
fn a_rule_that_berth_lacks_is_quoted_and_owned_up_to() {
    let yaml = format!(
        "{NODE}---
apiVersion: v1
kind: Pod
metadata: {{name: app}}
spec: {{containers: [{{name: main}}]}}
status: {{conditions: [{{type: PodScheduled, status: 'False', message: '0/1 nodes are available: 1 node(s) exceed max volume count.'}}]}}
"
    );
    let answer = ask(&cluster(&yaml), "pod/app");
    assert_eq!(answer.cause(), Some(Cause::Unschedulable));
    assert!(answer.findings[0].reason.contains("max volume count") && !answer.unknowns.is_empty(), "{answer}");
}

#[test]
fn several_containers_shrink_together_to_fit() {
    let yaml = format!(
        "{NODE}---
apiVersion: v1
kind: Pod
metadata: {{name: app}}
spec: {{containers: [{{name: a, resources: {{requests: {{cpu: 3, memory: 9Gi}}}}}}, {{name: b, resources: {{requests: {{cpu: 3}}}}}}]}}
"
    );
    assert_eq!(
        ask(&cluster(&yaml), "pod/app").findings[0].fixes[0].text,
        "Lower its cpu request from 6 to 4, and lower its memory request from 9Gi to 8Gi: it then fits on node n1."
    );
}
