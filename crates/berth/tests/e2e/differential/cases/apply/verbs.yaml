base: {apiVersion: v1, kind: ConfigMap, data: {a: b}}
mutations: 0
create:
  - {metadata.resourceVersion: "5", known: Kubernetes answers 500}
  - {metadata.uid: abc, metadata.selfLink: /a, metadata.deletionGracePeriodSeconds: 3}
  - {metadata.generation: 4, known: Kubernetes stores it even for a kind that counts none}
  - {metadata.name: null}
  - {metadata.namespace: other}
  - {other: 1, query: fieldValidation=Strict}
  - {other: 1}
  - {query: fieldValidation=Odd}
  - {query: dryRun=Some}
update:
  - metadata.resourceVersion: null
  - metadata.resourceVersion: "1"
  - metadata.uid: abc
  - metadata.uid: null
  - metadata.name: null
  - metadata.name: other
  - metadata.namespace: null
  - metadata.generation: 7
  - metadata.creationTimestamp: "2001-01-01T00:00:00Z"
  - metadata.deletionTimestamp: "2001-01-01T00:00:00Z"
  - metadata.deletionGracePeriodSeconds: 5
steps:
  - merge: {metadata: {uid: abc}}
  - merge: {metadata: {resourceVersion: "1"}}
  - merge: {metadata: {name: other}}
  - merge: {metadata: {namespace: other}}
  - merge: {metadata: null}
  - merge: {kind: Secret}
  - merge: {apiVersion: v2}
  - merge: {data: {a: 1}}
  - merge: []
  - merge: {other: 1}
  - {merge: {other: 1}, query: fieldValidation=Strict}
  - {strategic: {other: 1}, query: fieldValidation=Strict}
  - strategic: {data: {a: 1}}
  - strategic: []
  - json: {}
  - json: []
  - json: [{op: test, path: /data/a, value: c}]
  - json: [{op: test, path: /data/none, value: null}]
  - json: [{op: remove, path: /data/none}]
  - json: [{op: replace, path: /data/new, value: c}]
  - json: [{op: replace, path: /none/new, value: c}]
  - json: [{op: add, path: /none/new, value: c}]
  - json: [{op: odd, path: /data}]
  - json: [{path: /data}]
  - json: [{op: add, path: data, value: {}}]
  - json: [{op: add, path: /data/x}]
  - json: [{op: add, path: /metadata/labels, value: {}}, {op: add, path: /metadata/labels/a.b~1c, value: d}]
  - json: [{op: copy, from: /data/a, path: /data/b}, {op: move, from: /data/a, path: /data/c}]
  - json: [{op: add, path: /metadata/finalizers, value: [a.b/c]}, {op: add, path: /metadata/finalizers/-, value: a.b/d}]
  - json: [{op: add, path: /metadata/finalizers/-1, value: a.b/e}]
  - json: [{op: remove, path: /metadata/finalizers/-2}]
  - json: [{op: replace, path: /metadata/finalizers/-1, value: a.b/f}]
  - json: [{op: add, path: /metadata/finalizers/9, value: a.b/g}]
  - json: [{op: remove, path: /metadata/finalizers}]
  - delete: {preconditions: {uid: abc}}
  - delete: {preconditions: {resourceVersion: "1"}}
  - delete: {preconditions: {resourceVersion: "0"}, dryRun: [All]}
  - delete: {propagationPolicy: Odd}
  - delete: {propagationPolicy: Orphan, orphanDependents: true}
  - delete: {dryRun: [Some]}
  - delete: {dryRun: [All]}
  - delete: {dryRun: [All], gracePeriodSeconds: -1}
  - delete: {dryRun: [All], propagationPolicy: Orphan}
  - delete: {dryRun: [All], propagationPolicy: Foreground}
  - delete: {dryRun: [All], orphanDependents: false}
  - {delete: {dryRun: [All]}, path: /api/v1/namespaces/$NS/configmaps, query: fieldSelector=metadata.name=$NS,
     ignore: [items.*.apiVersion, items.*.kind]}
  - merge: {metadata: {finalizers: [a.b/c]}}
  - delete: {}
  - delete: {orphanDependents: false}
  - merge: {metadata: {finalizers: [a.b/d]}}
  - merge: {metadata: {deletionTimestamp: null}}
  - post: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NS}}
  - merge: {metadata: {finalizers: null}}
  - get: {}
  - merge: {}
  - delete: {}
---
base: {apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {holderIdentity: a}}
mutations: 0
update:
  - metadata.resourceVersion: null
steps:
  - {put: {code: null, status: null, reason: null, message: null, details: null, kind: Lease, apiVersion: coordination.k8s.io/v1, metadata.name: new}, path: /apis/coordination.k8s.io/v1/namespaces/$NS/leases/new}
---
# Strategic merge directives.
base:
  apiVersion: v1
  kind: PodTemplate
  metadata: {finalizers: [a.b/c, a.b/d]}
  template:
    spec:
      volumes: [{name: v, emptyDir: {}}]
      nodeSelector: {a: b}
      containers: [{name: a, image: x, env: [{name: A}, {name: B}, {name: C}]}, {name: b, image: x, args: [p]}]
mutations: 0
steps:
  - strategic: {template: {spec: {containers: [{name: c, image: x}]}}}
  - strategic: {template: {spec: {containers: [{name: b, image: z}, {name: d, image: x}, {name: a, image: z}]}}}
  - strategic: {template: {spec: {$setElementOrder/containers: [{name: a}, {name: b}]}}}
  - strategic: {template: {spec: {$setElementOrder/containers: [{name: a}], containers: [{name: b, image: w}]}}}
    known: Kubernetes answers 500
  - strategic: {template: {spec: {containers: [{name: d, $patch: delete}, {name: none, $patch: delete}]}}}
  - strategic: {template: {spec: {containers: [{image: x}]}}}
    known: Kubernetes answers 500
  - strategic: {template: {spec: {containers: [{$patch: delete}]}}}
    known: Kubernetes answers 500
  - strategic: {template: {spec: {containers: [{name: a, $patch: odd}]}}}
    known: Kubernetes answers 500
  - strategic: {template: {spec: {containers: [{name: a, env: [{$patch: replace}, {name: D}]}]}}}
  - strategic: {template: {spec: {containers: [{name: a, env: []}]}}}
  - strategic: {template: {spec: {containers: [{name: a, env: null}, {name: b, args: [q]}]}}}
  - strategic: {template: {spec: {volumes: [{name: v, $retainKeys: [name, secret], secret: {secretName: s}}]}}}
  - strategic: {template: {spec: {volumes: [{name: v, $retainKeys: [name], emptyDir: {}}]}}}
  - strategic: {template: {spec: {nodeSelector: {$patch: replace, c: d}}}}
  - strategic: {template: {spec: {nodeSelector: {$patch: delete}}}}
  - strategic: {template: {spec: {tolerations: [{$patch: replace}, {operator: Exists}]}}}
  - strategic: {template: {spec: {affinity: {$patch: delete}}}}
  - strategic: {metadata: {finalizers: [a.b/e, a.b/c]}}
  - strategic: {metadata: {$deleteFromPrimitiveList/finalizers: [a.b/c], $setElementOrder/finalizers: [a.b/d, a.b/e]}}
  - strategic: {metadata: {finalizers: null}}
