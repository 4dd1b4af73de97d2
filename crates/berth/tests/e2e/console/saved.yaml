apiVersion: v1
kind: Node
metadata: {name: worker-1, labels: {topology.kubernetes.io/zone: <u>zone</u>}}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2025-03-01T12:00:00Z"}]
---
apiVersion: v1
kind: Pod
metadata: {name: cart, namespace: shop, creationTimestamp: "2025-03-01T11:00:00Z"}
spec: {nodeName: worker-1, containers: [{name: main, image: cart}]}
status:
  phase: Running
  containerStatuses:
    - name: main
      restartCount: 9
      state: {waiting: {reason: CrashLoopBackOff}}
      lastState: {terminated: {exitCode: 1, reason: Error, message: <b id=injected>bold</b>}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: a-deployment-whose-name-is-far-too-long-for-a-narrow-window, namespace: shop}
spec:
  replicas: 4
  paused: true
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: web}]}}
status: {replicas: 5, updatedReplicas: 2, availableReplicas: 4}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata: {name: workers, namespace: machines}
spec: {replicas: 3}
status: {replicas: 3, readyReplicas: 2}
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata: {name: worker}
status:
  machineCount: 3
  updatedMachineCount: 1
  conditions: [{type: NodeDegraded, status: "True", message: "worker-1: the unit did not start"}]
---
apiVersion: config.openshift.io/v1
kind: ClusterVersion
metadata: {name: version}
status:
  desired: {version: 1.2.0}
  history: [{version: 1.2.0, state: Partial}]
  conditions: [{type: Progressing, status: "True", message: "Working towards 1.2.0: 3 of 8 done (37% complete)"}]
