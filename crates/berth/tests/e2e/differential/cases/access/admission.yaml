given:
  - apiVersion: v1
    kind: LimitRange
    metadata: {name: range}
    spec:
      limits:
        - {type: Container, min: {cpu: 100m}, max: {cpu: "2"}, default: {cpu: "1", memory: 1Gi}, defaultRequest: {cpu: 500m}, maxLimitRequestRatio: {cpu: "4"}}
        - {type: Pod, max: {memory: 3Gi}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, imagePullSecrets: [{name: registry}]}
base:
  apiVersion: v1
  kind: Pod
  spec: {serviceAccountName: robot, automountServiceAccountToken: false, containers: [{name: a, image: b}], initContainers: [{name: c, image: b}]}
under: spec
ignore: [status.conditions]
create:
  - containers.0.resources: {limits: {cpu: "3"}}
  - containers.0.resources: {requests: {cpu: 50m}}
  - containers.0.resources: {requests: {cpu: 200m}}
  - containers.0.resources: {requests: {cpu: 1500m}}
  - containers.0.resources: {limits: {memory: 4Gi}}
  - serviceAccountName: none
  - automountServiceAccountToken: true
  - priorityClassName: none
  - priorityClassName: system-cluster-critical
  - priority: 3
  - preemptionPolicy: Never
  - runtimeClassName: none
  - overhead: {cpu: "1"}
update:
  - {priority: null, preemptionPolicy: null}
