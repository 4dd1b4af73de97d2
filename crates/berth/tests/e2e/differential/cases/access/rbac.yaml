base:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
under: rules.0
mutations: 10
create:
  - /rules: null
  - /rules: []
  - /metadata.name: "My:Role"
  - /metadata.name: "a%b"
  - verbs: null
  - apiGroups: null
  - resources: []
  - nonResourceURLs: [/healthz]
steps:
  - table: {}
  - delete: {}
---
base:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  rules: [{nonResourceURLs: [/x], verbs: [get]}]
mutations: 10
create:
  - rules.0.resourceNames: [a]
  - aggregationRule: {}
  - aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}
  - aggregationRule: {clusterRoleSelectors: [{matchExpressions: [{key: a, operator: In}]}]}
    known: berth names the fault once, at its field
steps:
  - delete: {}
---
base:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  roleRef: {kind: Role, name: reader}
  subjects: [{kind: User, name: ann}, {kind: ServiceAccount, name: robot}, {kind: Group, name: dev}]
mutations: 20
create:
  - subjects: null
  - roleRef: null
  - roleRef.kind: Pod
  - roleRef.apiGroup: example.com
  - roleRef.apiGroup: ""
  - subjects.0.kind: Robot
  - subjects.0.name: ""
  - subjects.0.apiGroup: ""
  - subjects.1.name: Bad_Name
  - subjects.1.apiGroup: rbac.authorization.k8s.io
update:
  - roleRef.name: other
  - subjects.0.name: bob
steps:
  - table: {}
---
base:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  roleRef: {kind: ClusterRole, name: $NS}
  subjects: [{kind: ServiceAccount, name: robot, namespace: $NS}]
create:
  - roleRef.kind: Role
  - subjects.0.namespace: null
steps:
  - delete: {}
