# Keyed, atomic and defaulted parts.
base: {apiVersion: v1, kind: PodTemplate, template: {spec: {containers: [{name: a, image: x}]}}}
mutations: 0
steps:
  - manager: one
    apply:
      template:
        spec:
          hostNetwork: false
          nodeSelector: {a: b}
          volumes: []
          imagePullSecrets: [{}]
          containers:
            - {name: a, image: x, args: [p], ports: [{containerPort: 80}, {containerPort: 80, protocol: UDP}]}
            - {name: b, image: x, resources: {limits: {cpu: 0.5}}}
  - {apply: {template: {spec: {containers: [{name: c, image: x}, {name: b}]}}}, manager: two}
  - {apply: {template: {spec: {containers: [{name: b}, {name: d, image: x}, {name: a}]}}}, manager: three}
  - {apply: {template: {spec: {containers: [{name: e, image: x}]}}}, manager: four}
  - {apply: {template: {spec: {nodeSelector: {c: d}, containers: [{name: a, args: [q]}]}}}, manager: two}
  - {apply: {template: {spec: {containers: [{name: a, ports: [{containerPort: 80, name: web}]}]}}}, manager: two}
  - {strategic: {template: {spec: {containers: [{name: b, env: [{name: A, value: b}]}]}}}, manager: editor}
  - {apply: {template: {spec: {containers: [{name: a, image: z}]}}}, manager: one}
  - {apply: {}, manager: three}
  - {apply: {template: {spec: {containers: [{name: a, image: z}]}}}, manager: one}
  - {apply: {}, manager: one}
  - {apply: {}, manager: two}
---
base:
  apiVersion: v1
  kind: Pod
  spec:
    containers: [{name: a, image: x, ports: [{containerPort: 1}]}]
    schedulerName: none
    automountServiceAccountToken: false
managedFields: true
mutations: 0
steps:
  - put: {spec.containers.0.image: z}
  - {apply: {status: {conditions: [{type: a.b/c, status: "True"}]}, spec: {hostname: x}}, via: status, manager: one}
  - {apply: {status: {message: ignored}, metadata: {labels: {a: b}}}, manager: one}
  - {apply: {status: {conditions: [{type: a.b/c, status: "False"}]}}, via: status, manager: two}
  - {apply: {status: {message: hello}}, via: status, manager: one}
---
# Scale. The controllers of both servers write the status.
base:
  apiVersion: apps/v1
  kind: ReplicaSet
  spec: &spec
    replicas: 0
    selector: {matchLabels: {a: b}}
    template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: x}]}}
ignore: [status, metadata.managedFields]
mutations: 0
steps:
  - {apply: {apiVersion: autoscaling/v1, kind: Scale, spec: {replicas: 1}}, via: scale}
  - {apply: {spec: *spec}, manager: one}
  - {apply: {apiVersion: autoscaling/v1, kind: Scale, spec: {replicas: 1}}, via: scale, manager: two}
  - {apply: {apiVersion: autoscaling/v1, kind: Scale, spec: {replicas: 1}}, via: scale, manager: two, query: force=true}
  - {apply: {spec: *spec}, manager: one}
  - {apply: {spec: *spec}, manager: one, query: force=true}
  - {merge: {spec: {replicas: 2}}, via: scale, manager: three}
  - {apply: {spec: *spec}, manager: one}
