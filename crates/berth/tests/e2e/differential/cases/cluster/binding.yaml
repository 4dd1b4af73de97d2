base: {apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: b}]}}
mutations: 0
steps:
  - post: {apiVersion: v1, kind: Binding, metadata: {name: $NS}, target: {name: a}}
    path: /api/v1/namespaces/$NS/bindings
  - post: {apiVersion: v1, kind: Binding, metadata: {name: $NS}, target: {name: b}}
    path: /api/v1/namespaces/$NS/bindings
  - {delete: {gracePeriodSeconds: 0}, ignore: [spec, status, metadata]}
