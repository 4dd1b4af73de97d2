# What the server generates must survive a second apply of the same manifest.
base:
  apiVersion: batch/v1
  kind: Job
  spec: &job {managedBy: example.com/queue, template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, containers: [{name: a, image: b}]}}}
managedFields: false
steps:
  - apply: {spec: *job}
  - apply: {spec: *job}
  - apply: {metadata: {labels: {c: d}}, spec: *job}
---
base:
  apiVersion: apps/v1
  kind: StatefulSet
  spec: &set
    replicas: 0
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: b}]}}
    volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]
ignore: [status]
managedFields: false
steps:
  - apply: {spec: *set}
  - apply: {spec: *set}
  - merge: {spec: *set}
---
base:
  apiVersion: v1
  kind: Pod
  metadata: {labels: {a: b}}
  spec: &pod {schedulerName: none, containers: [{name: a, image: b, ports: [{containerPort: 80}], resources: {limits: {cpu: 1}}}]}
steps:
  - apply: {spec: *pod}
  - apply: {spec: *pod}
  - {apply: {spec: {containers: [{name: a, resources: {limits: {cpu: 2}}}]}}, via: resize, manager: other, query: force=true}
  - {apply: {status: {conditions: [{type: example.com/a, status: "True"}]}}, via: status, manager: other}
---
base:
  apiVersion: autoscaling/v1
  kind: HorizontalPodAutoscaler
  spec: &scaler {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, maxReplicas: 5, targetCPUUtilizationPercentage: 50}
steps:
  - apply: {spec: *scaler}
  - apply: {spec: *scaler}
  - {via: status, merge: {status: {currentReplicas: 2, desiredReplicas: 2, currentCPUUtilizationPercentage: 30}}}
  - table: {}
  - get: {}
    path: /apis/autoscaling/v2/namespaces/$NS/horizontalpodautoscalers/$NS
managedFields: false
# Only berth runs the controller, which reports that the target is missing.
ignore: [status.conditions, metadata.annotations]
