# Sharing, conflicts, force and giving up.
base: {apiVersion: v1, kind: ConfigMap}
mutations: 0
steps:
  - {apply: {metadata: {labels: {a: b}, finalizers: [a.b/c]}, data: {x: "1", z: "2"}}, manager: one}
  - {apply: {metadata: {labels: {a: b}, finalizers: [a.b/c]}, data: {x: "1", z: "2"}}, manager: one}
  - {apply: {data: {x: "1"}}, manager: two}
  - {apply: {data: {x: "3", z: "4"}}, manager: two}
  - {apply: {data: {x: "3"}}, manager: one}
  - {apply: {data: {x: "1", z: "4"}}, manager: two, query: force=true&dryRun=All}
  - {apply: {metadata: {finalizers: [d.e/f]}, data: {x: "1", z: "4"}}, manager: two, query: force=true}
  - {apply: {metadata: {labels: {}}}, manager: one}
  - {apply: {metadata: {labels: null, annotations: null}, data: null}, manager: one}
  - {merge: {data: {x: "5", w: "6"}}, manager: editor}
  - {apply: {data: {x: "1"}}, manager: two}
  - {apply: {data: {x: null}}, manager: two}
  - {apply: {}, manager: two}
  - {apply: {immutable: false}, manager: two}
  - {merge: {data: null}, manager: other}
---
# Bad requests.
base: {apiVersion: v1, kind: ConfigMap}
mutations: 0
steps:
  - apply: {metadata: {uid: abc}}
  - apply: {metadata: {name: other}}
  - apply: {metadata: {namespace: other}}
  - {apply: {}, manager: ""}
  - apply: {metadata: {resourceVersion: "5"}}
  - apply: {metadata: {resourceVersion: "5"}, data: {a: b}}
  - apply: {metadata: {uid: abc}}
  - apply: {metadata: {name: other}}
  - apply: {metadata: {managedFields: [{manager: me}]}}
  - apply: {apiVersion: v2}
  - apply: {kind: Secret}
  - apply: {data: {"a b": c}}
  - {apply: {dat: {}}, known: Kubernetes answers 500}
  - {apply: {data: {a: 1}}, known: Kubernetes answers 500}
  - {apply: {metadata: {finalizers: [a.b/c, a.b/c]}}, known: Kubernetes answers 500}
  - {merge: {}, query: force=true}
  - {merge: {}, manager: "a%01b"}
---
# Editing and clearing managedFields.
base: {apiVersion: v1, kind: ConfigMap, data: {a: b, c: d}}
managedFields: true
mutations: 0
steps:
  - put: {metadata.managedFields: null, data.e: f}
  - json: [{op: replace, path: /metadata/managedFields/0/manager, value: renamed}]
  - json: [{op: replace, path: /metadata/managedFields/0/operation, value: Nonsense}]
  - json: [{op: replace, path: /metadata/managedFields/0/fieldsType, value: FieldsV2}]
  - json: [{op: replace, path: /metadata/managedFields/0/operation, value: Apply}]
  - {apply: {data: {a: b}}, manager: renamed}
  - json: [{op: remove, path: /metadata/managedFields}]
  - merge: {metadata: {managedFields: []}}
  - merge: {data: {g: h}}
  - apply: {data: {g: i}}
  - apply: {data: {j: k}}
  - strategic: {metadata: {managedFields: [{}]}, data: {l: m}}
  - apply: {data: {l: m}}
---
# The cap on updaters.
base: {apiVersion: v1, kind: ConfigMap, data: {a: b}}
managedFields: true
mutations: 0
steps:
  - {merge: {data: {b: x}}, manager: u01}
  - {merge: {data: {c: x}}, manager: u02}
  - {merge: {data: {d: x}}, manager: u03}
  - {merge: {data: {e: x}}, manager: u04}
  - {merge: {data: {f: x}}, manager: u05}
  - {merge: {data: {g: x}}, manager: u06}
  - {merge: {data: {h: x}}, manager: u07}
  - {merge: {data: {i: x}}, manager: u08}
  - {merge: {data: {j: x}}, manager: u09}
  - {merge: {data: {k: x}}, manager: u10}
  - {merge: {data: {l: x}}, manager: u11}
---
# From client-side apply.
base:
  apiVersion: v1
  kind: ConfigMap
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: '{"apiVersion":"v1","kind":"ConfigMap","data":{"a":"1","b":"1"}}'
  data: {a: "1", b: "2"}
mutations: 0
steps:
  - get: {}
  - {apply: {data: {a: "3"}}, manager: other}
  - {apply: {data: {a: "3", b: "3"}}, manager: kubectl}
  - {apply: {data: {a: "3"}}, manager: kubectl}
