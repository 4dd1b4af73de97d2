base:
  apiVersion: v1
  kind: Pod
  metadata: {labels: {app: a, hash: b}, annotations: {a: b}}
  spec:
    automountServiceAccountToken: false
    schedulerName: none
    containers: [{name: a, image: b}]
    restartPolicy: Never
    activeDeadlineSeconds: 100
    terminationGracePeriodSeconds: 5
    hostname: a
    subdomain: b
    hostAliases: [{ip: 192.0.2.1, hostnames: [a.b]}]
    imagePullSecrets: [{name: a}]
    readinessGates: [{conditionType: example.com/a}]
    schedulingGates: [{name: a}]
    dnsPolicy: None
    dnsConfig: {nameservers: [192.0.2.1], searches: [a.b., _a.b, .], options: [{name: ndots, value: "2"}]}
    os: {name: linux}
    securityContext:
      fsGroup: 1
      supplementalGroups: [1]
      fsGroupChangePolicy: Always
      supplementalGroupsPolicy: Strict
      seLinuxChangePolicy: Recursive
      seccompProfile: {type: RuntimeDefault}
      sysctls: [{name: net.ipv4.ip_forward, value: "1"}, {name: kernel/shm_rmid_forced, value: "1"}]
    nodeSelector: {a: b}
    tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 1}, {operator: Exists}]
    topologySpreadConstraints:
      - {maxSkew: 1, minDomains: 2, topologyKey: a, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: a}}, matchLabelKeys: [hash]}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: a, operator: Gt, values: ["1"]}]
              matchFields: [{key: metadata.name, operator: In, values: [a]}]
        preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: a, operator: In, values: [b]}]}}]
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: a, namespaces: [a], labelSelector: {matchExpressions: [{key: app, operator: In, values: [a]}]}, matchLabelKeys: [hash]}
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, podAffinityTerm: {topologyKey: a, labelSelector: {}, namespaceSelector: {}, mismatchLabelKeys: [app]}}
under: spec
mutations: 100
create:
  - nodeName: a
  - hostNetwork: true
  - hostIPC: true
  - {hostPID: true, shareProcessNamespace: true}
  - {hostUsers: false, hostPID: true, hostIPC: true}
  - hostnameOverride: a
  - ephemeralContainers: [{name: e, image: a}]
  - hostAliases.0.ip: 192.0.2.01
  - nodeSelector: {beta.kubernetes.io/os: linux}
  - topologySpreadConstraints.0.matchLabelKeys: [app]
  - topologySpreadConstraints.0.labelSelector: null
  - affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution.0.matchLabelKeys: [app]
  - affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution.0.mismatchLabelKeys: [hash]
  - /metadata.finalizers: [example.com/a]
  - /metadata.finalizers: [plain]
  - /metadata.ownerReferences: [&owner {apiVersion: v1, kind: A, name: a, uid: b, controller: true}, *owner]
  - /metadata.generateName: Bad-
  - /metadata.ownerReferences: [{kind: A}]
  - /metadata.ownerReferences: [{apiVersion: v1, kind: Event, name: a, uid: b}]
  - {/metadata.annotations: {kubernetes.io/config.mirror: a}, imagePullSecrets: null}
update:
  - containers.0.image: c
  - containers.0.args: [a]
  - containers.1: {name: b, image: c}
  - activeDeadlineSeconds: 50
  - activeDeadlineSeconds: 200
  - activeDeadlineSeconds: null
  - tolerations.0.tolerationSeconds: 5
  - tolerations.0: null
  - schedulingGates: null
  - schedulingGates.1: {name: b}
  - nodeSelector.c: d
  - nodeSelector.a: d
  - affinity.nodeAffinity: null
  - affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.0.matchFields: null
  - affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution: null
  - ephemeralContainers: [{name: e, image: a}]
  - /metadata.annotations: {container.apparmor.security.beta.kubernetes.io/a: unconfined}
  - {via: status, /status.podIP: 192.0.2.1}
  - {via: status, /status.podIPs: [{ip: 192.0.2.1}, {ip: "2001:db8::1"}]}
  - {via: status, /status.podIPs: [{ip: 192.0.2.1}, {ip: 192.0.2.2}]}
  - {via: status, /status.podIP: a}
  - {via: status, /status.hostIPs: [{ip: 192.0.2.1}]}
  - {via: status, /status.qosClass: Guaranteed}
  - {via: status, /status.nominatedNodeName: Bad}
  - {via: status, /status.conditions: [{type: a b, status: "True"}]}
  - {via: status, /status.resourceClaimStatuses: [{name: a}]}
  - {via: ephemeralcontainers, ephemeralContainers: [{name: e, image: a, targetContainerName: a}], hostname: c}
  - {via: ephemeralcontainers, ephemeralContainers: [{name: a, image: a, targetContainerName: x, ports: [{containerPort: 1}]}]}
steps:
  - table: {}
  - {via: ephemeralcontainers, strategic: {spec: {ephemeralContainers: [{name: e, image: a}]}}}
  - {via: ephemeralcontainers, put: {ephemeralContainers.0.image: b}}
  - {via: ephemeralcontainers, put: {ephemeralContainers: null}}
  - merge: {metadata: {labels: {c: d}}}
  - {via: status, put: {/status: {phase: Failed, containerStatuses: [{name: a, restartCount: 2, state: {terminated: {exitCode: 3}}}]}}}
  - table: {}
  - {via: status, put: {/status.containerStatuses.0.state: {running: {}}}}
---
base:
  apiVersion: v1
  kind: Pod
  spec:
    automountServiceAccountToken: false
    schedulerName: none
    initContainers: [{name: i, image: b}, {name: s, image: b, restartPolicy: Always}]
    containers: [{name: a, image: b, resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}}]
under: spec.containers.0
update:
  - resources.requests.cpu: 2
  - {via: resize, resources.requests.cpu: 2, image: c}
  - {via: resize, resources.limits: null}
  - {via: resize, resources: {}}
  - {via: resize, resources.limits.ephemeral-storage: 1Gi}
  - {via: resize, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]}
  - {via: resize, name: b}
  - {via: resize, /spec.containers.1: {name: b, image: b}}
  - {via: resize, /spec.initContainers.0.resources.requests.cpu: 1}
  - {via: resize, /spec.initContainers.1.resources.requests.cpu: 1}
steps:
  - {via: status, put: {/status.initContainerStatuses: [{name: i, restartCount: 1, state: {waiting: {reason: ErrImagePull}}}]}}
  - table: {}
  - via: status
    put:
      /status.initContainerStatuses:
        - {name: i, restartCount: 1, state: {terminated: {exitCode: 0}}}
        - {name: s, restartCount: 2, started: true, ready: true, state: {running: {}}}
      /status.containerStatuses: [{name: a, ready: true, state: {running: {}}}]
      /status.phase: Running
  - table: {}
  - {via: resize, put: {resources.requests.cpu: 2}}
