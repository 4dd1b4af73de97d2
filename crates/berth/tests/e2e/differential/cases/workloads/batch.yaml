base:
  apiVersion: batch/v1
  kind: Job
  spec:
    managedBy: example.com/queue
    suspend: true
    template: {spec: {restartPolicy: Never, containers: [{name: a, image: b}]}}
under: spec
ignore: [rows.0.Selector]
create:
  - parallelism: 2
  - template.spec.restartPolicy: null
  - template.metadata.labels: {app: a}
  - template.metadata.labels: {job-name: a}
  - /metadata.labels: {a: b}
  - {/metadata: {labels: {a: b}, name: a-name-that-is-too-long-to-be-the-value-of-a-label-as-it-has-to-be}}
  - {selector.matchLabels.app: a, template.metadata.labels.app: a}
  - {selector.matchLabels.app: a, template.metadata.labels.app: a, manualSelector: true}
  - manualSelector: true
  - backoffLimitPerIndex: 1
  - {completionMode: Indexed, parallelism: 2}
  - {completionMode: Indexed, /metadata.name: a.b}
update:
  - parallelism: 3
  - completions: 3
  - template.spec.nodeSelector: {a: b}
  - template.spec.containers.0.image: c
  - managedBy: example.com/other
  - {via: status, /status: {active: 1, ready: 2}}
  - {via: status, /status: {completedIndexes: "1"}}
  - {via: status, /status: {conditions: [{type: Complete, status: "True"}]}}
  - {via: status, /status: {active: 1, conditions: [{type: Failed, status: "True"}, {type: FailureTarget, status: "True"}]}}
steps:
  - table: {}
  - via: status
    put:
      /status:
        succeeded: 1
        startTime: "2020-01-01T00:00:00Z"
        completionTime: "2020-01-01T00:03:10Z"
        conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]
  - table: {}
  - {via: status, put: {/status: {}}}
  - put: {template.spec.nodeSelector: {a: b}}
  - delete: {propagationPolicy: Background}
---
base:
  apiVersion: batch/v1
  kind: Job
  spec:
    managedBy: example.com/queue
    completionMode: Indexed
    completions: 10
    parallelism: 10
    backoffLimitPerIndex: 1
    maxFailedIndexes: 2
    ttlSecondsAfterFinished: 1
    activeDeadlineSeconds: 1
    podReplacementPolicy: Failed
    successPolicy: {rules: [{succeededIndexes: "0,2-4", succeededCount: 2}]}
    podFailurePolicy:
      rules:
        - {action: FailIndex, onExitCodes: {containerName: a, operator: In, values: [1, 2]}}
        - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
    template: {spec: {restartPolicy: Never, containers: [{name: a, image: b}]}}
under: spec
mutations: 60
update:
  - {completions: 20, parallelism: 20}
  - completions: 20
---
base:
  apiVersion: batch/v1
  kind: CronJob
  spec:
    schedule: 0 0 1 1 *
    timeZone: Etc/UTC
    suspend: true
    concurrencyPolicy: Forbid
    startingDeadlineSeconds: 1
    jobTemplate: {spec: {template: {spec: {restartPolicy: OnFailure, containers: [{name: a, image: b}]}}}}
under: spec
create:
  - schedule: "*/5 1-3,7 ? JAN-mar/2 Mon-fri"
  - schedule: " 5/10 * * *  * "
  - schedule: "@daily"
  - schedule: "@every 1h30m"
  - schedule: "@every 1d"
  - schedule: "@reboot"
  - schedule: "* * * * 7"
  - schedule: "* * * * * *"
  - schedule: "*/0 * * * *"
  - schedule: "*/90 * 31 2 *"
  - schedule: "5-1 * * * *"
  - schedule: "0 0 L * *"
  - schedule: "CRON_TZ=UTC * * * * *"
  - timeZone: America/Argentina/Buenos_Aires
  - timeZone: UTC
  - timeZone: europe/paris
  - timeZone: Local
  - timeZone: Nowhere/Town
  - jobTemplate.spec.selector: {}
  - jobTemplate.spec.manualSelector: true
  - jobTemplate.spec.template.spec.restartPolicy: null
  - {jobTemplate.spec.template.spec.restartPolicy: Never, jobTemplate.spec.podFailurePolicy.rules: [{action: Ignore, onPodConditions: [{type: A}]}]}
  - /metadata.name: a-name-of-fifty-three-characters-is-one-too-long-here
update:
  - schedule: "@hourly"
steps:
  - table: {}
