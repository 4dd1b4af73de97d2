base:
  apiVersion: apps/v1
  kind: ReplicaSet
  spec:
    replicas: 0
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: b}]}}
under: spec
ignore: [status.observedGeneration]
create:
  - replicas: -1
  - template.metadata.labels.app: b
update:
  - minReadySeconds: 5
  - {via: scale, replicas: 3}
steps:
  - strategic: {spec: {template: {spec: {containers: [{name: a, image: c}]}}}}
  - table: {}
  - delete: {}
