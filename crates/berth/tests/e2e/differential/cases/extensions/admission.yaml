base:
  apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  webhooks:
    - name: a.example.com
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig: {service: {namespace: $NS, name: a}}
      rules: [{apiGroups: [$NS.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]
under: webhooks.0
create:
  - name: short
  - sideEffects: Some
  - sideEffects: null
  - timeoutSeconds: 31
  - {failurePolicy: Maybe, matchPolicy: Close, reinvocationPolicy: Always}
  - admissionReviewVersions: [v2]
  - admissionReviewVersions: null
  - clientConfig: {}
  - clientConfig: {url: "https://127.0.0.1/a?b"}
  - clientConfig.service.path: a
  - clientConfig.service.port: 0
  - rules.0.operations: ["*", READ]
  - rules.0.resources: ["*/*", a]
  - rules.0.resources: [a/*, a/b]
  - rules.0.resources: [a, "*"]
  - rules.0.resources: ["*", a]
  - rules.0.apiVersions: null
  - rules.0.scope: Local
  - matchConditions: [{name: a, expression: "request.name != ''"}]
  - matchConditions: [{name: "", expression: params.a}]
steps:
  - put: {timeoutSeconds: 3}
  - table: {}
  - delete: {}
---
base:
  apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  spec:
    matchConstraints:
      resourceRules: [{apiGroups: [$NS.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]
    validations: [{expression: "true"}]
under: spec
ignore: [status]
create:
  - matchConstraints: null
  - matchConstraints: {}
  - validations: null
  - paramKind: {}
  - validations.0.expression: params.a
  - validations.0.expression: "1"
  - validations.0.expression: variables.a
  - validations.0.reason: Teapot
  - validations.0.reason: Unauthorized
  - validations.0.message: "a\nb"
  - variables: [{name: a-b, expression: "1"}]
  - {variables: [{name: a, expression: "true"}], matchConditions: [{name: a, expression: variables.a}]}
steps:
  - table: {}
  - delete: {}
---
base:
  apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  spec: {policyName: $NS, validationActions: [Deny], matchResources: {}}
under: spec
create:
  - policyName: null
  - validationActions: null
  - validationActions: [Deny, Warn, Other]
  - paramRef: {}
  - paramRef: {name: a}
  - paramRef: {name: a, selector: {}, parameterNotFoundAction: Allow}
steps:
  - table: {}
  - delete: {}
---
base:
  apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata: {name: v1.$NS.example.com}
  spec: {group: $NS.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1}
under: spec
create:
  - version: v2
  - {groupPriorityMinimum: 0, versionPriority: 1001}
  - insecureSkipTLSVerify: true
  - service: {name: a}
  - service: {name: a, namespace: b}
steps:
  - table: {}
  - delete: {}
