//! Objects written by hand in the shape of OpenShift's. No OpenShift cluster made them.

use super::*;

const UPGRADE: &str = "
apiVersion: config.openshift.io/v1
kind: ClusterVersion
metadata: {name: version}
status:
  desired: {version: 4.16.2}
  conditions: [{type: Progressing, status: 'True', message: 'Working towards 4.16.2: waiting on machine-config'}]
---
apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: machine-config}
status: {conditions: [{type: Degraded, status: 'True', reason: RequiredPoolsFailed}]}
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata: {name: worker}
spec: {nodeSelector: {matchLabels: {role: worker}}}
status: {machineCount: 3, updatedMachineCount: 1, conditions: [{type: Updating, status: 'True'}]}
---
apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {role: worker}
  annotations:
    machineconfiguration.openshift.io/currentConfig: rendered-worker-a
    machineconfiguration.openshift.io/desiredConfig: rendered-worker-b
    machineconfiguration.openshift.io/state: Degraded
    machineconfiguration.openshift.io/reason: failed to drain node
spec: {unschedulable: true}
status: {conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Node
metadata: {name: n2}
status: {conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: db}}}
status: {observedGeneration: 1, expectedPods: 2, desiredHealthy: 1, currentHealthy: 1, disruptionsAllowed: 0}
---
apiVersion: v1
kind: Pod
metadata: {name: db-0, labels: {app: db}}
spec: {nodeName: n1, containers: [{name: main}]}
status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}
---
apiVersion: v1
kind: Pod
metadata: {name: db-1, labels: {app: db}}
spec: {nodeName: n2, containers: [{name: main, readinessProbe: {tcpSocket: {port: 5432}}}]}
status: {phase: Running, containerStatuses: [{name: main, state: {running: {startedAt: '2026-01-01T09:00:00Z'}}}]}
";

#[test]
fn an_upgrade_is_followed_to_the_unready_pod_that_spends_a_budget() {
    let answer = ask(&cluster(UPGRADE), "clusterversion/version");
    assert_eq!(answer.cause(), Some(Cause::ReadinessProbeFailing));
    let chain = ["ClusterVersion", "ClusterOperator", "MachineConfigPool", "Node", "PodDisruptionBudget", "Pod"];
    assert_eq!(kinds_in(&answer.findings[0]), chain);
}

#[test]
fn a_node_that_drained_and_failed_is_blamed_on_its_config() {
    let yaml =
        UPGRADE.replace("nodeName: n1", "nodeName: n2").replace("failed to drain node", "unit kubelet is masked");
    let answer = ask(&cluster(&yaml), "mcp/worker");
    assert_eq!(answer.cause(), Some(Cause::ConfigFailed));
    assert!(answer.findings[0].reason.ends_with("unit kubelet is masked"));
}

#[test]
fn a_machine_set_is_followed_to_its_machine() {
    let with = |machine: &str| {
        let yaml = format!(
            "
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata: {{name: east}}
spec: {{replicas: 1}}
---
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata: {{name: east-1, ownerReferences: [{{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: east, controller: true}}]}}
status: {machine}
"
        );
        ask(&cluster(&yaml), "machineset/east").cause()
    };
    assert_eq!(with("{phase: Failed, errorMessage: no such subnet}"), Some(Cause::MachineFailed));
    assert_eq!(with("{phase: Provisioned}"), Some(Cause::MachineWithoutNode));
    assert_eq!(with("{phase: Running, nodeRef: {name: gone}}"), Some(Cause::NodeMissing));
}
