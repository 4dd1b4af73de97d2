base: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 10, description: a}
mutations: 5
create: [{value: 1000000001}, {/metadata.name: system-mine}, {preemptionPolicy: Never}]
update: [{value: 11}, {preemptionPolicy: Never}, {description: b}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  handler: runsc
  overhead: {podFixed: {cpu: 0.25, memory: 120Mi}}
  scheduling: {nodeSelector: {a: b}, tolerations: [{key: a, operator: Equal, value: b, effect: NoSchedule}]}
mutations: 10
update: [{handler: other}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: FlowSchema
  spec:
    priorityLevelConfiguration: {name: catch-all}
    distinguisherMethod: {type: ByUser}
    rules:
      - subjects:
          - {kind: User, user: {name: $NS}}
          - {kind: Group, group: {name: $NS}}
          - {kind: ServiceAccount, serviceAccount: {namespace: $NS, name: "*"}}
        resourceRules: [{verbs: [get], apiGroups: [""], resources: [pods], namespaces: [$NS]}]
        nonResourceRules: [{verbs: ["*"], nonResourceURLs: [/healthz/*]}]
mutations: 10
create: [{spec.matchingPrecedence: 1}, {spec.rules.0.resourceRules.0.verbs: ["*", get]}, {/metadata.name: catch-all}]
---
base:
  apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: PriorityLevelConfiguration
  spec: {type: Limited, limited: {borrowingLimitPercent: 10, limitResponse: {type: Queue, queuing: {queues: 16}}}}
under: spec
mutations: 10
create: [{type: Exempt}, {limited.limitResponse.type: Reject}, {limited.limitResponse.queuing.handSize: 16}]
update: [{limited.lendablePercent: 5}]
steps: [{table: {}}, {delete: {}}]
