base:
  apiVersion: apps/v1
  kind: Deployment
  spec:
    replicas: 0
    paused: true
    minReadySeconds: 1
    progressDeadlineSeconds: 100
    revisionHistoryLimit: 1
    strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}}
    selector: {matchLabels: {app: a}, matchExpressions: [{key: b, operator: DoesNotExist}]}
    template: {metadata: {labels: {app: a}, annotations: {a: b}}, spec: {containers: [{name: a, image: b}]}}
under: spec
mutations: 50
ignore: [status, metadata.annotations]
create:
  - selector: null
  - selector: {}
  - template: null
  - strategy.type: Recreate
  - strategy: {type: Recreate}
  - template.spec.restartPolicy: Never
  - template.spec.activeDeadlineSeconds: 1
  - template.spec.terminationGracePeriodSeconds: -1
  - template.spec.serviceAccount: a
  - template.spec.containers.0.image: " a"
  - {template.spec.hostNetwork: true, template.spec.containers.0.ports: [{containerPort: 80}]}
  - template.spec.overhead: {cpu: -1}
  - template.metadata.annotations: {container.apparmor.security.beta.kubernetes.io/a: unconfined}
  - /metadata.name: a.b
update:
  - selector.matchExpressions: null
  - template.spec.containers.0.image: c
  - {via: scale, replicas: 3}
  - {via: scale, replicas: -1}
  - {via: status, /status: {replicas: 1, readyReplicas: 2, updatedReplicas: 2, availableReplicas: 3}}
  - {via: status, /status: {unavailableReplicas: -1}}
steps:
  - table: {}
---
base:
  apiVersion: apps/v1
  kind: ReplicaSet
  spec:
    replicas: 0
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: b}]}}
under: spec
ignore: [status.observedGeneration]
update:
  - minReadySeconds: 5
  - {via: status, /status: {replicas: 1, fullyLabeledReplicas: 2}}
  - {via: status, /status: {replicas: 1, terminatingReplicas: 2}}
steps:
  - table: {}
  - {get: {}, via: scale}
  - delete: {}
---
base:
  apiVersion: v1
  kind: ReplicationController
  spec:
    replicas: 0
    template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: b}]}}
under: spec
ignore: [status.observedGeneration]
create:
  - template: null
  - selector: {app: b}
update:
  - {selector.app: b, template.metadata.labels.app: b}
  - {via: scale, replicas: 3}
steps:
  - table: {}
---
base:
  apiVersion: apps/v1
  kind: StatefulSet
  spec:
    replicas: 0
    serviceName: a
    podManagementPolicy: Parallel
    ordinals: {start: 1}
    updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1, maxUnavailable: 2}}
    persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: b, volumeMounts: [{name: d, mountPath: /d}]}]}}
    volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
under: spec
mutations: 50
ignore: [status]
create:
  - updateStrategy: null
  - updateStrategy: {type: RollingUpdate}
  - updateStrategy.type: OnDelete
  - revisionHistoryLimit: -1
  - selector: null
  - volumeClaimTemplates: null
  - template.spec.volumes: [{name: d, configMap: {}}]
  - template.spec.containers.0.name: Bad
  - /metadata.name: a.b
update:
  - serviceName: b
  - volumeClaimTemplates.0.spec.resources.requests.storage: 2Gi
  - {revisionHistoryLimit: 1, minReadySeconds: 1, ordinals: null}
  - {via: scale, replicas: 3}
  - {via: status, /status: {replicas: 1, currentReplicas: 2, collisionCount: 0}}
steps:
  - table: {}
---
base:
  apiVersion: apps/v1
  kind: DaemonSet
  spec:
    updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a}}, spec: {nodeSelector: {a: b}, containers: [{name: a, image: b}]}}
under: spec
mutations: 30
ignore: [status.observedGeneration]
create:
  - updateStrategy: null
  - updateStrategy: {type: OnDelete}
  - updateStrategy: {type: OnDelete, rollingUpdate: {}}
  - {selector: null, known: berth also says that the selector is required}
update:
  - template.spec.containers.0.image: c
  - {minReadySeconds: 1, /metadata.annotations: null}
  - selector.matchExpressions: [{key: app, operator: Exists}]
  - {via: status, /status.numberReady: -1}
steps:
  - table: {}
---
base:
  apiVersion: apps/v1
  kind: ControllerRevision
  metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Set, name: a, uid: b, controller: true}]}
  revision: 1
  data: {a: b}
create:
  - data: null
  - data: [a]
update:
  - revision: 2
  - data.a: c
steps:
  - table: {}
