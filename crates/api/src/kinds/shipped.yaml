# The fields that berth acts on, under OpenShift's names. Any other field is kept, with a warning.
#
# Schemas are OpenAPI, shortened: a string is "TYPE, description", `items` makes an array, and the default type is an
# object. A column is [name, type, path, priority].
shared:
  - &strings {additionalProperties: {type: string}}
  - &selector
    properties:
      matchLabels: *strings
      matchExpressions:
        items:
          required: [key, operator]
          properties:
            key: string
            operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
            values: {items: string}
  - &labelling
    properties: {labels: *strings, annotations: *strings}
  - &hooks
    items:
      required: [name, owner]
      properties: {name: string, owner: string}
  - &machine
    properties:
      metadata: *labelling
      taints:
        description: Passed on to the node, as are the labels and annotations in `metadata`.
        items:
          required: [key, effect]
          properties:
            key: string
            value: string
            effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute]}
      lifecycleHooks:
        description: A deletion waits before its drain, or before the machine is ended, while that list has entries.
        properties: {preDrain: *hooks, preTerminate: *hooks}
      providerID: string, Set by berth once the machine exists.
      providerSpec:
        properties:
          value: object, Has `provider` and `zone`. A provider program is given all of it.
  - &owner
    properties: {id: integer, name: string}
  - &age [Age, date, .metadata.creationTimestamp]

kinds:
  - apiVersion: machine.openshift.io/v1beta1
    kind: Machine
    description: A host that a provider makes, and that becomes a node.
    scope: Namespaced
    subresources: {status: {}}
    columns:
      - [Phase, string, .status.phase]
      - [Type, string, '.metadata.labels.machine\.openshift\.io/instance-type']
      - [Region, string, '.metadata.labels.machine\.openshift\.io/region']
      - [Zone, string, '.metadata.labels.machine\.openshift\.io/zone']
      - *age
      - [Node, string, .status.nodeRef.name, 1]
      - [ProviderID, string, .spec.providerID, 1]
      - [State, string, '.metadata.annotations.machine\.openshift\.io/instance-state', 1]
    spec: *machine

  - apiVersion: machine.openshift.io/v1beta1
    kind: MachineSet
    description: Keeps a number of like machines.
    scope: Namespaced
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.labelSelector}
    columns:
      - [Desired, integer, .spec.replicas]
      - [Current, integer, .status.replicas]
      - [Ready, integer, .status.readyReplicas]
      - [Available, string, .status.availableReplicas]
      - *age
    spec:
      default: {}
      properties:
        replicas: {type: integer, format: int32, minimum: 0, default: 1}
        minReadySeconds: {type: integer, format: int32, minimum: 0, description: How long a node is ready before it counts as available.}
        deletePolicy: {type: string, enum: [Random, Newest, Oldest], description: Which machines go when the set shrinks.}
        selector: *selector
        template:
          properties: {metadata: *labelling, spec: *machine}

  - apiVersion: machine.openshift.io/v1beta1
    kind: MachineHealthCheck
    description: Has unhealthy machines replaced.
    scope: Namespaced
    shortNames: [mhc, mhcs]
    subresources: {status: {}}
    columns:
      - [MaxUnhealthy, string, .spec.maxUnhealthy]
      - [ExpectedMachines, integer, .status.expectedMachines]
      - [CurrentHealthy, integer, .status.currentHealthy]
    spec:
      default: {}
      properties:
        selector: *selector
        maxUnhealthy:
          description: None is replaced while more than this number or percentage is unhealthy.
          x-kubernetes-int-or-string: true
          default: 100%
          minimum: 0
          pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
        nodeStartupTimeout:
          description: How long a machine may be without a node. "0" means for ever.
          type: string
          default: 10m
          pattern: &duration ^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
        unhealthyConditions:
          description: A node is unhealthy once any of these has lasted for its timeout.
          items:
            required: [type, status, timeout]
            properties: {type: string, status: string, timeout: {type: string, pattern: *duration}}

  - apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfig
    description: Files and systemd units for the nodes of the pools that select it.
    scope: Cluster
    shortNames: [mc]
    columns:
      - [GeneratedByController, string, '.metadata.annotations.machineconfiguration\.openshift\.io/generated-by-controller-version']
      - [IgnitionVersion, string, .spec.config.ignition.version]
      - *age
    spec:
      properties:
        osImageURL: string, A release, pinned by its digest, whose berth executable the nodes run.
        config:
          description: An Ignition config, of version 3.
          properties:
            ignition:
              properties: {version: string}
            storage:
              properties:
                files:
                  items:
                    required: [path]
                    properties:
                      path: string, Absolute. It is taken from the node's root folder.
                      mode: {type: integer, minimum: 0, maximum: 4095}
                      overwrite: boolean
                      user: *owner
                      group: *owner
                      contents:
                        properties:
                          source: string, A data URL.
                          compression: string, Empty or gzip.
                          verification:
                            properties: {hash: string}
            systemd:
              properties:
                units:
                  items:
                    required: [name]
                    properties:
                      name: string
                      contents: string
                      enabled: boolean
                      mask: boolean
                      dropins:
                        items:
                          required: [name]
                          properties: {name: string, contents: string}

  - apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfigPool
    description: Merges MachineConfigs into one, and rolls it out to a group of nodes.
    scope: Cluster
    shortNames: [mcp]
    subresources: {status: {}}
    columns:
      - [Config, string, .status.configuration.name]
      - [Updated, string, '.status.conditions[?(@.type=="Updated")].status']
      - [Updating, string, '.status.conditions[?(@.type=="Updating")].status']
      - [Degraded, string, '.status.conditions[?(@.type=="Degraded")].status']
      - [MachineCount, number, .status.machineCount]
      - [ReadyMachineCount, number, .status.readyMachineCount]
      - [UpdatedMachineCount, number, .status.updatedMachineCount]
      - [DegradedMachineCount, number, .status.degradedMachineCount]
      - *age
    spec:
      default: {}
      properties:
        machineConfigSelector: *selector
        nodeSelector: *selector
        paused: boolean, No further node starts to update.
        maxUnavailable:
          description: The number or percentage of nodes that may be down at once, for any reason. The default is 1.
          x-kubernetes-int-or-string: true
          minimum: 0
          pattern: ^(100|[0-9]{1,2})%$
        configuration: object, Set by berth to the rendered config and its sources.

  - apiVersion: config.openshift.io/v1
    kind: ClusterVersion
    description: The release that the cluster runs, or is moving to. Only the one named `version` counts.
    scope: Cluster
    subresources: {status: {}}
    columns:
      - [Version, string, '.status.history[?(@.state=="Completed")].version']
      - [Available, string, '.status.conditions[?(@.type=="Available")].status']
      - [Progressing, string, '.status.conditions[?(@.type=="Progressing")].status']
      - [Since, date, '.status.conditions[?(@.type=="Progressing")].lastTransitionTime']
      - [Status, string, '.status.conditions[?(@.type=="Progressing")].message']
    spec:
      default: {}
      properties:
        clusterID: string
        desiredUpdate:
          properties:
            image: string, The release, pinned by its digest.
            version: string, If given, the release must have this version.
            force: boolean
