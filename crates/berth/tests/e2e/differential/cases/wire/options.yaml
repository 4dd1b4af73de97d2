# The options of lists, and discovery.
base: {apiVersion: v1, kind: PodTemplate, template: {spec: {containers: [{name: a, image: b}]}}}
steps:
  - {get: {}, path: &list /api/v1/namespaces/$NS/podtemplates, query: resourceVersionMatch=Exact}
  - {get: {}, path: *list, query: resourceVersionMatch=Exact&resourceVersion=0}
  - {get: {}, path: *list, query: resourceVersionMatch=Newest&resourceVersion=1}
  - {get: {}, path: *list, query: resourceVersionMatch=Exact&resourceVersion=1&continue=abc}
  - {get: {}, path: *list, query: sendInitialEvents=true}
  - {get: {}, path: *list, query: watch=1&resourceVersionMatch=NotOlderThan}
  - {get: {}, path: *list, query: resourceVersion=soon}
  - {get: {}, path: *list, query: resourceVersion=999999999}
  - {get: {}, path: *list, query: continue=abc}
  - {get: {}, path: *list, query: limit=many}
  - {get: {}, path: *list, query: labelSelector=absent}
  - {get: {}, query: watch=1}
  - {get: {}, path: /apis/apps/v1}
  - {get: {}, path: /apis/autoscaling}
  - {get: {}, path: /apis/autoscaling/v1}
  - {get: {}, path: /apis/events.k8s.io/v1}
  - {get: {}, path: /readyz/ping}
