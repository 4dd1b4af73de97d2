# Faults on nodes that have no agent. Each has a namespace of its name; docs/why.md describes the steps.
- name: nodes
  why: {node/a1: null, node/lost: NodeUnreachable, node/full-disk: NodePressure}
  steps:
    - {make: node/a1, with: {metadata: {labels: {topology.kubernetes.io/zone: a, pool: general, disk: ssd}}}}
    - {make: node/a2, with: {metadata: {labels: {topology.kubernetes.io/zone: a, pool: general, disk: hdd}}}}
    - {make: node/b1, with: {metadata: {labels: {topology.kubernetes.io/zone: b, pool: general, disk: hdd}}}}
    - make: node/gpu
      with:
        metadata: {labels: {topology.kubernetes.io/zone: c, pool: gpu}}
        spec: {taints: [{key: dedicated, value: gpu, effect: NoSchedule}]}
    - {make: node/spare, with: {metadata: {labels: {pool: spare}}, spec: {unschedulable: true}}}
    - {make: node/lost, with: {metadata: {labels: {pool: lost}}}}
    - status: node/lost
      with: {status: {conditions: [{type: Ready, status: Unknown, reason: NodeStatusUnknown, message: Kubelet stopped posting node status.}]}}
    - {make: node/full-disk, with: {metadata: {labels: {pool: full-disk}}}}
    - status: node/full-disk
      with: {status: {conditions: [{type: DiskPressure, status: "True", reason: KubeletHasDiskPressure, message: kubelet has disk pressure}]}}
    - {await: node/full-disk, at: /spec/taints/0/key, is: node.kubernetes.io/disk-pressure}
    - {await: node/lost, at: /spec/taints/0/key, is: node.kubernetes.io/unreachable}
    - {await: node/a1, at: /spec/taints, is: null}
    - {await: node/a2, at: /spec/taints, is: null}
    - {await: node/b1, at: /spec/taints, is: null}

# Placement
- name: too-big
  why: {deployment/web: InsufficientResources}
  cured: [{start: web, count: 1}]
  steps: [{make: deployment/web, with: {spec: {replicas: 2}}, container: {resources: {requests: {cpu: "6", memory: 1Gi}}}}]
- name: no-room
  why: {pod/app: InsufficientResources}
  steps:
    - {make: pod/cache, pod: {nodeName: a1}, container: {resources: {requests: {memory: 13Gi}}}}
    - {make: pod/app, pod: {nodeSelector: {disk: ssd}}, container: {resources: {requests: {memory: 4Gi}}}}
- name: device
  why: {pod/app: InsufficientResources}
  steps: [{make: pod/app, container: {resources: {limits: {example.test/fpga: "1"}}}}]
- name: selector
  why: {pod/app: NodeSelectorMismatch}
  steps: [{make: pod/app, pod: {nodeSelector: {pool: general, disk: nvme}}}]
- name: node-affinity
  why: {deployment/web: NodeSelectorMismatch}
  cured: [{start: web, count: 1}]
  steps:
    - make: deployment/web
      pod:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [d, e]}]}]
- name: taint
  why: {pod/app: UntoleratedTaint}
  steps: [{make: pod/app, pod: {nodeSelector: {pool: gpu}}}]
- name: two-obstacles
  why: {deployment/web: UntoleratedTaint}
  cured: [{start: web, count: 1}]
  steps: [{make: deployment/web, pod: {nodeSelector: {pool: gpu}}, container: {resources: {requests: {cpu: "5"}}}}]
- name: cordon
  why: {pod/app: NodeCordoned}
  cured: [{start: app, count: 1}]
  steps: [{make: pod/app, pod: {nodeSelector: {pool: spare}}}]
- name: only-node-down
  why: {pod/app: NodeUnreachable}
  steps: [{make: pod/app, pod: {nodeSelector: {pool: lost}}}]
- name: host-port
  why: {pod/app: HostPortTaken}
  steps:
    - {make: pod/proxy, pod: {nodeName: a1}, container: {ports: [{containerPort: 80, hostPort: 8080}]}}
    - {make: pod/app, pod: {nodeSelector: {disk: ssd}}, container: {ports: [{containerPort: 80, hostPort: 8080}]}}
- name: anti-affinity
  why: {deployment/web: PodAntiAffinity}
  steps:
    - make: deployment/web
      with: {spec: {replicas: 4}}
      pod:
        nodeSelector: {pool: general}
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
    - {start: web, count: 3}
- name: affinity
  why: {pod/app: PodAffinity}
  steps:
    - make: pod/app
      pod:
        affinity:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}
- name: spread
  why: {deployment/web: TopologySpread}
  cured: [{start: web, count: 3}]
  steps:
    - make: deployment/web
      with: {spec: {replicas: 3}}
      pod:
        topologySpreadConstraints:
          - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
    - {start: web, count: 2}
- name: topology-label
  why: {pod/app: TopologyLabelMissing}
  steps:
    - make: pod/app
      pod: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]}
- name: gate
  why: {pod/app: SchedulingGated}
  steps: [{make: pod/app, pod: {schedulingGates: [{name: example.test/budget}]}}]
- name: other-scheduler
  why: {pod/app: OtherScheduler}
  steps: [{make: pod/app, pod: {schedulerName: batch}}]
- name: preemption
  why: {pod/app: Preempting}
  steps:
    - {make: priorityclass/urgent, with: {value: 1000}}
    - {make: pod/filler, pod: {nodeName: b1, terminationGracePeriodSeconds: 3600}, container: {resources: {requests: {memory: 10Gi}}}}
    - make: pod/app
      pod: {priorityClassName: urgent, nodeSelector: {kubernetes.io/hostname: b1}}
      container: {resources: {requests: {memory: 10Gi}}}

# Storage
- name: claim-missing
  why: {pod/app: ClaimMissing}
  steps: [{make: pod/app, pod: &data {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}]
- name: class-missing
  why: {pod/app: StorageClassMissing, persistentvolumeclaim/data: StorageClassMissing}
  steps:
    - {make: persistentvolumeclaim/data, with: {spec: {storageClassName: fast}}}
    - {make: pod/app, pod: *data}
- name: provisioner
  why: {pod/app: ProvisionerSilent}
  steps:
    - {make: storageclass/cloud, with: {provisioner: disks.example.test}}
    - {make: persistentvolumeclaim/data, with: {spec: {storageClassName: cloud}}}
    - {make: pod/app, pod: *data}
- name: small-volume
  why: {pod/app: NoMatchingVolume}
  steps:
    - {make: storageclass/manual, with: {provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}}
    - make: persistentvolume/small
      with: {spec: {storageClassName: manual, capacity: {storage: 500Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /srv/small}}}
    - {make: persistentvolumeclaim/data, with: {spec: {storageClassName: manual}}}
    - {make: pod/app, pod: *data}
- name: far-volume
  why: {pod/app: VolumeNodeConflict}
  steps:
    - make: persistentvolume/far
      with:
        spec:
          storageClassName: far
          capacity: {storage: 1Gi}
          accessModes: [ReadWriteOnce]
          local: {path: /srv/far}
          nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [b1]}]}]}}
    - {make: persistentvolumeclaim/data, with: {spec: {storageClassName: far}}}
    - {await: persistentvolumeclaim/data, at: /status/phase, is: Bound}
    - {make: pod/app, pod: {<<: *data, nodeSelector: {topology.kubernetes.io/zone: a}}}
- name: one-pod-claim
  why: {pod/app: ClaimInUse}
  steps:
    - make: persistentvolume/single
      with: {spec: {storageClassName: single, capacity: {storage: 1Gi}, accessModes: [ReadWriteOncePod], csi: {driver: disks.example.test, volumeHandle: single}}}
    - {make: persistentvolumeclaim/data, with: {spec: {storageClassName: single, accessModes: [ReadWriteOncePod]}}}
    - {await: persistentvolumeclaim/data, at: /status/phase, is: Bound}
    - {make: pod/first, pod: {<<: *data, nodeName: a2}}
    - {start: first, count: 1}
    - {make: pod/app, pod: *data}
- name: claim-held
  why: {persistentvolumeclaim/data: ClaimInUse}
  steps:
    - {make: persistentvolumeclaim/data, with: {spec: {storageClassName: ""}}}
    - {make: pod/app, pod: {<<: *data, nodeName: a2}}
    - {start: app, count: 1}
    - {delete: persistentvolumeclaim/data}

# Admission
- name: quota
  why: {service/web: QuotaExceeded}
  cured: [{await: deployment/web, at: /status/replicas, is: 3}]
  steps:
    - {make: resourcequota/compute, with: {spec: {hard: {requests.cpu: 200m}}}}
    - {await: resourcequota/compute, at: /status/used/requests.cpu, is: "0"}
    - {make: deployment/web, with: {spec: {replicas: 3}}, container: {resources: {requests: {cpu: 250m}}}}
    - {make: service/web, with: {spec: {selector: {app: web}, ports: [{port: 80}]}}}
- name: pod-quota
  why: {statefulset/db: QuotaExceeded}
  steps:
    - {make: resourcequota/objects, with: {spec: {hard: {pods: "1"}}}}
    - {await: resourcequota/objects, at: /status/used/pods, is: "0"}
    - {make: statefulset/db, with: {spec: {replicas: 3}}}
    - {start: db, count: 1}
- name: quota-needs-limits
  why: {job/import: QuotaNeedsRequests}
  steps:
    - {make: resourcequota/compute, with: {spec: {hard: {limits.memory: 1Gi}}}}
    - {await: resourcequota/compute, at: /status/used/limits.memory, is: "0"}
    - {make: job/import}
- name: limit-range
  why: {deployment/web: LimitRangeViolated}
  steps:
    - {make: limitrange/sizes, with: {spec: {limits: [{type: Container, max: {memory: 256Mi}}]}}}
    - {make: deployment/web, container: {resources: {limits: {memory: 1Gi}}}}
- name: account
  why: {deployment/web: ServiceAccountMissing}
  cured: [{start: web, count: 1}]
  steps: [{make: deployment/web, pod: {serviceAccountName: deployer}}]
- name: priority-class
  why: {deployment/web: PriorityClassMissing}
  steps: [{make: deployment/web, pod: {priorityClassName: critical}}]
- name: pod-security
  why: {daemonset/agent: PodSecurityViolated}
  steps:
    - {patch: namespace/pod-security, with: {metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}}}
    - {make: daemonset/agent, pod: {hostNetwork: true, nodeSelector: {disk: ssd}}}
- name: webhook
  why: {deployment/web: WebhookUnavailable}
  steps:
    - make: validatingwebhookconfiguration/policy
      with:
        webhooks:
          - name: pods.policy.example.test
            admissionReviewVersions: [v1]
            sideEffects: None
            timeoutSeconds: 1
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: webhook}}
            rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
            clientConfig: {url: "https://127.0.0.1:1/check"}
    - {refused: pod/trial}
    - {make: deployment/web}
- name: policy
  why: {deployment/web: AdmissionDenied}
  steps:
    - make: validatingadmissionpolicy/owner-label
      with:
        spec:
          matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}
          validations: [{expression: "'owner' in object.metadata.labels", message: every pod needs the label owner}]
    - make: validatingadmissionpolicybinding/owner-label
      with:
        spec:
          policyName: owner-label
          validationActions: [Deny]
          matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: policy}}}
    - {refused: pod/trial}
    - {make: deployment/web}

# Workloads
- name: paused
  why: {deployment/web: Paused}
  steps:
    - {make: deployment/web}
    - {start: web, count: 1}
    - {patch: deployment/web, with: {spec: {paused: true, template: {metadata: {labels: {version: "2"}}}}}}
- name: no-surge-room
  why: {deployment/web: HostPortTaken}
  steps:
    - {make: deployment/web, pod: {nodeSelector: {disk: ssd}}, container: {ports: [{containerPort: 80, hostPort: 9090}]}}
    - {start: web, count: 1}
    - {await: deployment/web, at: /status/availableReplicas, is: 1}
    - {patch: deployment/web, with: {spec: {template: {metadata: {labels: {version: "2"}}}}}}
- name: suspended
  why: {job/import: Suspended, cronjob/nightly: Suspended}
  steps:
    - {make: job/import, with: {spec: {suspend: true}}}
    - {make: cronjob/nightly, with: {spec: {suspend: true, schedule: "0 3 * * *"}}}
- name: uneven
  why: {deployment/web: UnevenSpread}
  steps:
    - {make: node/x1, with: {metadata: {labels: {topology.kubernetes.io/zone: x, pool: edge}}, spec: {taints: &edge [{key: edge, effect: NoSchedule}]}}}
    - {make: deployment/web, with: {spec: {replicas: 4}}, pod: {nodeSelector: {pool: edge}, tolerations: [{key: edge}]}}
    - {start: web, count: 4}
    - {make: node/y1, with: {metadata: {labels: {topology.kubernetes.io/zone: "y", pool: edge}}, spec: {taints: *edge}}}
- name: no-daemons
  why: {daemonset/agent: NodeSelectorMismatch}
  steps: [{make: daemonset/agent, pod: {nodeSelector: {role: storage}}}]
- name: autoscaler
  why: {horizontalpodautoscaler/web: TargetMissing}
  steps:
    - make: horizontalpodautoscaler/web
      with: {spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}

# Traffic
- name: service-selector
  why: {service/web: SelectorMatchesNothing}
  cured: [{await: endpoints/web, at: /subsets/0/ports/0/port, is: 80}]
  steps:
    - {make: deployment/web}
    - {start: web, count: 1}
    - {make: service/web, with: {spec: {selector: {app: webb}, ports: [{port: 80}]}}}
- name: target-port
  why: {service/web: TargetPortMismatch}
  cured: [{await: endpoints/web, at: /subsets/0/ports/0/port, is: 8080}]
  steps:
    - {make: deployment/web, container: {ports: [{name: web, containerPort: 8080}]}}
    - {start: web, count: 1}
    - {make: service/web, with: {spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}}}
- name: scaled-to-zero
  why: {ingress/shop: ScaledToZero, deployment/web: null}
  steps:
    - {make: deployment/web, with: {spec: {replicas: 0}}}
    - {make: service/web, with: {spec: {selector: {app: web}, ports: [{port: 80}]}}}
    - {make: ingress/shop, with: {spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}}

# Removal
- name: dead-node
  why: {pod/app: NodeUnreachable}
  steps:
    - {make: pod/app, pod: {nodeName: lost, tolerations: [{operator: Exists}]}}
    - {delete: pod/app}
- name: stuck-namespace
  why: {namespace/stuck-namespace: Finalizer}
  cured: [{await: namespace/stuck-namespace, at: /metadata, is: null}]
  steps:
    - {make: configmap/ledger, with: {metadata: {finalizers: [example.test/archive]}}}
    - {delete: namespace/stuck-namespace}
- name: tight-budget
  why: {node/d1: BudgetTooStrict, poddisruptionbudget/web: BudgetTooStrict}
  cured: [{start: web, count: 2}, {await: poddisruptionbudget/web, at: /status/disruptionsAllowed, is: 1}]
  steps:
    - {make: node/d1, with: {spec: {taints: &apart [{key: apart, effect: NoSchedule}]}}}
    - {make: deployment/web, pod: {nodeName: d1}}
    - {start: web, count: 1}
    - {make: poddisruptionbudget/web, with: {spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}}
    - {patch: node/d1, with: {spec: {unschedulable: true}}}
- name: spent-budget
  why: {node/d2: InsufficientResources}
  steps:
    - {make: node/d2, with: {metadata: {labels: {pool: d2}}, spec: {taints: *apart}}}
    - make: deployment/web
      with: {spec: {replicas: 2}}
      pod: {nodeSelector: {pool: d2}, tolerations: [{key: apart}, {key: node.kubernetes.io/unschedulable}]}
      container: {resources: {requests: {cpu: "3"}}}
    - {start: web, count: 1}
    - {make: poddisruptionbudget/web, with: {spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}}
    - {patch: node/d2, with: {spec: {unschedulable: true}}}
- name: two-budgets
  why: {node/d3: OverlappingBudgets}
  steps:
    - {make: node/d3, with: {spec: {taints: *apart}}}
    - {make: deployment/web, pod: {nodeName: d3}}
    - {start: web, count: 1}
    - {make: poddisruptionbudget/web, with: {spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}}
    - {make: poddisruptionbudget/all, with: {spec: {maxUnavailable: 1, selector: {}}}}
    - {patch: node/d3, with: {spec: {unschedulable: true}}}

# Custom kinds
- name: custom
  why: {widget/failing: ConditionFailing, widget/owner: ServiceAccountMissing, widget/fine: null}
  steps:
    - make: customresourcedefinition/widgets.example.test
      with:
        spec:
          group: example.test
          scope: Namespaced
          names: {kind: Widget, plural: widgets}
          versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
    - {make: widget/fine, with: {status: {conditions: [{type: Ready, status: "True"}]}}}
    - {make: widget/failing, with: {status: {conditions: [{type: Ready, status: "False", reason: LicenceExpired, message: the licence ended in March}]}}}
    - {make: widget/owner, with: {status: {conditions: [{type: Ready, status: "False", reason: Deploying}]}}}
    - {make: deployment/part, owner: widget/owner, pod: {serviceAccountName: widget}}

# Kubernetes has no machines.
- name: machines
  only: berth
  why: {machineset/broken: MachineFailed}
  steps:
    - make: machineset/broken
      with:
        spec:
          selector: {matchLabels: {set: broken}}
          template: {metadata: {labels: {set: broken}}, spec: {providerSpec: {value: {provider: absent}}}}
