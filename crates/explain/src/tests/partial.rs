//! Captures that lack a link of the chain, as kubectl's files often do.

use super::*;

const OLD: &str = "creationTimestamp: '2026-01-01T08:00:00Z'";

fn cause(yaml: &str, target: &str) -> Option<Cause> {
    ask(&partial(&format!("{NODE}---\n{yaml}")), target).cause()
}

fn pod(metadata: &str, spec: &str, status: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: cni, labels: {{app: web}}, {OLD}, {metadata}}},
          spec: {{containers: [{{name: main, resources: {{limits: {{memory: 4Mi}}}}}}], {spec}}}, status: {{{status}}}}}\n---\n"
    )
}

fn workload(kind: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: web, {OLD}}}, spec: {{selector: {{matchLabels: {{app: web}}}},
          template: {{spec: {{containers: [{{name: main, resources: {{limits: {{cpu: 2}}}}}}]}}}}}}}}\n---\n"
    )
}

#[test]
fn a_pod_that_has_waited_for_long_is_not_said_to_have_room() {
    for (said, expected) in [
        ("1 Insufficient cpu", Cause::InsufficientResources),
        ("1 node(s) didn't find available persistent volumes to bind", Cause::NoMatchingVolume),
        ("3 node(s) had taints, 3 node(s) didn't match node selector", Cause::NodeSelectorMismatch),
        ("3 node(s) had taints, 3 node(s) didn't match PersistentVolume's node affinity", Cause::VolumeNodeConflict),
    ] {
        let status = format!("conditions: [{{type: PodScheduled, status: 'False', message: {said:?}}}]");
        assert_eq!(cause(&pod("", "", &status), "pod/cni"), Some(expected));
    }
}

#[test]
fn a_deployment_finds_its_pods_without_replica_sets() {
    let owner = "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, uid: u, controller: true}]";
    let status = "phase: Running, containerStatuses: [{name: main, state: {waiting: {reason: CrashLoopBackOff}}}]";
    let yaml = workload("Deployment") + &pod(owner, "nodeName: n1", status);
    assert_eq!(cause(&yaml, "deploy/web"), Some(Cause::ContainerCrashed));
}

#[test]
fn a_mended_deployment_is_not_blamed_for_its_old_pod() {
    let yaml = "
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, uid: d, annotations: {deployment.kubernetes.io/revision: '2'}},
 spec: {selector: {matchLabels: {app: web}}, template: {spec: {containers: [{name: main}]}}},
 status: {replicas: 2, updatedReplicas: 1}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-1, uid: r1, annotations: {deployment.kubernetes.io/revision: '1'},
 ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: d, controller: true}]}, spec: {replicas: 1}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-2, uid: r2, annotations: {deployment.kubernetes.io/revision: '2'},
 ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: d, controller: true}]}, spec: {replicas: 1}}
---
{apiVersion: v1, kind: Pod, metadata: {name: old,
 ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-1, uid: r1, controller: true}]},
 spec: {containers: [{name: main, resources: {requests: {cpu: 500}}}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: new, creationTimestamp: '2026-01-01T11:59:55Z',
 ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-2, uid: r2, controller: true}]},
 spec: {nodeName: n1, containers: [{name: main}]}, status: {phase: Pending}}
";
    let snapshot = cluster(&format!("{NODE}---{yaml}"));
    assert_eq!(ask(&snapshot, "deploy/web").cause(), Some(Cause::Starting));
    assert_eq!(ask(&snapshot, "pod/old").findings[0].fixes[0].command, None);
}

#[test]
fn a_full_quota_is_found_without_its_refusal() {
    let with_used = |used: &str| {
        let quota = format!(
            "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{cpu: 3}}}}, status: {{used: {{cpu: {used}}}}}}}"
        );
        cause(&(workload("StatefulSet") + &pod("", "", "") + &quota), "sts/web")
    };
    assert_eq!((with_used("1"), with_used("2")), (Some(Cause::ControllerSilent), Some(Cause::QuotaExceeded)));
}

#[test]
fn a_stateful_sets_stuck_pod_is_deleted_after_the_edit() {
    let owner = "ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: web, uid: u, controller: true}]";
    let status = "containerStatuses: [{name: main, state: {terminated: {reason: OOMKilled, exitCode: 137}}}]";
    let yaml =
        workload("StatefulSet").replace("name: web,", "name: web, uid: u,") + &pod(owner, "nodeName: n1", status);
    let answer = ask(&partial(&format!("{NODE}---\n{yaml}")), "pod/cni");
    assert!(answer.findings[0].fixes[0].command.as_ref().unwrap().ends_with("delete pod/cni"), "{answer}");
}

#[test]
fn an_early_death_is_read_from_an_event() {
    for (reason, said, is_early_death) in [
        ("Failed", "Error: write child: broken pipe", true),
        ("Failed", "Failed to pull image: unexpected EOF", false),
        ("Failed", "runc create failed: stat /geoff: no such file", false),
        ("FailedCreatePodSandBox", "k8s_cni_default: read init-p: connection reset by peer", true),
    ] {
        let event = format!(
            "{{apiVersion: v1, kind: Event, metadata: {{name: e}}, involvedObject: {{kind: Pod, name: cni}}, reason: {reason}, message: {said:?}}}"
        );
        let found = cause(&(pod("", "nodeName: n1", "") + &event), "pod/cni");
        assert_eq!(found == Some(Cause::MemoryLimitTooLow), is_early_death, "{said}");
    }
}

#[test]
fn a_token_that_has_no_room_is_put_down_to_the_memory_limit() {
    let event = "{apiVersion: v1, kind: Event, metadata: {name: e}, involvedObject: {kind: Pod, name: cni}, reason: FailedMount,
                  message: 'write /var/lib/kubelet/pods/u/volumes/kubernetes.io~projected/a/token: no space left on device'}";
    let with_limit = |limit: &str| cause(&(pod("", "nodeName: n1", "").replace("4Mi", limit) + event), "pod/cni");
    assert_eq!((with_limit("128m"), with_limit("128Mi")), (Some(Cause::MemoryLimitTooLow), Some(Cause::MountFailed)));
}

#[test]
fn a_pod_whose_containers_have_stopped_waits_for_its_finalizer() {
    let deleted = "deletionTimestamp: '2026-01-01T09:00:00Z', deletionGracePeriodSeconds: 30, finalizers: [a.test/b]";
    let in_state = |state: &str| {
        let status = format!("phase: Running, containerStatuses: [{{name: main, state: {{{state}: {{}}}}}}]");
        cause(&pod(deleted, "nodeName: n1", &status), "pod/cni")
    };
    assert_eq!((in_state("terminated"), in_state("running")), (Some(Cause::Finalizer), Some(Cause::StopOverdue)));
}

#[test]
fn a_daemon_set_on_no_node_is_not_healthy_for_want_of_nodes() {
    let yaml = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, status: {observedGeneration: 1}}";
    assert_eq!(ask(&partial(yaml), "ds/agent").verdict, Verdict::Unknown);
}

#[test]
fn a_service_whose_slices_are_empty_is_not_healthy() {
    let ready =
        "phase: Running, conditions: [{type: Ready, status: 'True', lastTransitionTime: '2026-01-01T09:00:00Z'}]";
    let yaml = pod("", "nodeName: n1", ready)
        + "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}}}\n---\n";
    let slice = "{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice,
                  metadata: {name: web-1, labels: {kubernetes.io/service-name: web}}}";
    assert_eq!((cause(&yaml, "svc/web"), cause(&(yaml.clone() + slice), "svc/web")), (None, Some(Cause::NoEndpoints)));
}
