base:
  apiVersion: v1
  kind: Event
  involvedObject: {kind: Pod, namespace: $NS, name: web}
  source: {component: test, host: here}
  reason: Tested
  message: hello
  count: 2
mutations: 5
create:
  - /metadata.name: "Any:Name"
  - involvedObject.namespace: null
  - involvedObject.namespace: other
  - eventTime: 2030-01-02T03:04:05.000006Z
update: [{message: other}]
steps: [{table: {}}, {get: {}, path: /apis/events.k8s.io/v1/namespaces/$NS/events/$NS}, {delete: {}}]
---
base:
  apiVersion: events.k8s.io/v1
  kind: Event
  regarding: {kind: Pod, namespace: $NS, name: web}
  eventTime: 2020-01-02T03:04:05.000006Z
  series: {count: 2, lastObservedTime: 2020-01-02T03:04:06.000000Z}
  reportingController: example.com/test
  reportingInstance: one
  action: Test
  reason: Tested
  type: Normal
  note: hello
mutations: 10
create: [{/metadata.name: "Any:Name"}, {eventTime: null}, {deprecatedCount: 1, deprecatedSource: {host: a}}, {series.count: 1}]
update: [{series.count: 3}, {note: other, reportingController: other, regarding.name: other}]
steps: [{table: {}}, {get: {}, path: /api/v1/namespaces/$NS/events/$NS}, {delete: {}}]
