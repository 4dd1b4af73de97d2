base: {apiVersion: v1, kind: ConfigMap, data: {a.conf: b}, binaryData: {c: YQ==}, immutable: true}
mutations: 5
create: [{data: {a/b: c}}, {data: {..a: c}}, {data.c: d}]
update: [{data.x: z}, {immutable: false}, {binaryData: null}, {/metadata.labels: {a: b}}]
steps: [{table: {}}, {delete: {}}]
---
base: {apiVersion: v1, kind: Secret, data: {a: YQ==}, stringData: {b: c, empty: ""}}
mutations: 5
create:
  - type: kubernetes.io/tls
  - {type: kubernetes.io/tls, stringData: {tls.crt: "", tls.key: ""}}
  - type: kubernetes.io/basic-auth
  - {type: kubernetes.io/basic-auth, stringData: {username: ""}}
  - {type: kubernetes.io/ssh-auth, stringData: {ssh-privatekey: ""}}
  - type: kubernetes.io/service-account-token
  - type: kubernetes.io/dockercfg
  - {type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "{"}}
  - {type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "{}"}}
  - type: example.com/own
  - data.a: cGFzc3dvcmR=
update: [{type: example.com/own}, {stringData.a: z}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: v1
  kind: ServiceAccount
  secrets: [{name: a, namespace: b, kind: Secret}]
  imagePullSecrets: [{name: c}]
  automountServiceAccountToken: false
mutations: 5
create: [{/metadata.annotations: {kubernetes.io/enforce-mountable-secrets: "true"}}]
steps: [{table: {}}, {delete: {}}]
---
base: {apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}, spec: {finalizers: [example.com/a]}}
mutations: 5
create: [{/metadata.name: a.b}, {spec.finalizers: [word]}, {/metadata.labels: {kubernetes.io/metadata.name: other}}]
---
base:
  apiVersion: coordination.k8s.io/v1
  kind: Lease
  spec: {holderIdentity: a, leaseDurationSeconds: 5, leaseTransitions: 0, strategy: OldestEmulationVersion}
mutations: 5
create: [{spec.leaseDurationSeconds: 0}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: v1
  kind: Node
  spec: {podCIDR: 10.1.0.0/24, providerID: a, taints: [{key: a, value: b, effect: NoSchedule}]}
  status: {capacity: {cpu: "0.0001", pods: 10, example.com/gpu: 1}, addresses: [{type: InternalIP, address: 10.0.0.1}]}
mutations: 10
create: [{spec.podCIDR: null, spec.podCIDRs: [10.1.0.0/24, 10.2.0.0/24]}, {spec.taints.1: {key: a, effect: NoSchedule}}]
---
base:
  apiVersion: v1
  kind: LimitRange
  spec:
    limits:
      - {type: Container, max: {cpu: 2, memory: 1Gi}, min: {cpu: 0.1}, defaultRequest: {cpu: 0.5}, maxLimitRequestRatio: {cpu: 4}}
      - {type: Pod, max: {cpu: 4}}
      - {type: PersistentVolumeClaim, min: {storage: 1Gi}}
under: spec.limits
mutations: 10
create:
  - 0.min.cpu: 3
  - 0.default: {cpu: 0.2, example.com/gpu: 2}
  - 0.maxLimitRequestRatio.cpu: 21
  - 1.default: {cpu: 1}
  - 1.max: {storage: 1}
  - 2.min: null
steps: [{delete: {}}]
---
base:
  apiVersion: v1
  kind: ResourceQuota
  spec:
    hard: {pods: 10, requests.cpu: "1.500", limits.memory: 1.5Gi, count/jobs.batch: 1e3}
    scopes: [NotTerminating]
    scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
under: spec
ignore: [status]
mutations: 10
create:
  - hard: {gpu: 1, pods: 0.5}
  - hard: {services: 1}
  - hard: {requests.cpu: 2, limits.cpu: 1}
  - hard: {requests.example.com/gpu: 0.5, hugepages-2Mi: 1Gi}
  - scopes: [BestEffort]
  - scopes: [Terminating, NotTerminating]
  - scopeSelector.matchExpressions.0.scopeName: Terminating
update: [{scopes: null}, {scopeSelector: null}, {hard.pods: 5}]
steps: [{delete: {}}]
