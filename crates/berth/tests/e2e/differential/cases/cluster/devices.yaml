base:
  apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  spec:
    selectors: [{cel: {expression: device.driver == "gpu.example.com"}}]
    config: [{opaque: {driver: gpu.example.com, parameters: {a: 1}}}]
    extendedResourceName: example.com/gpu
mutations: 5
create:
  - spec.selectors.0.cel.expression: device.capacity["a.com"].memory.compareTo(quantity("4Gi")) >= 0
  - spec.selectors.0.cel.expression: cel.bind(a, device.attributes["a.com"], a.version.isGreaterThan(semver("1.0.0")))
  - spec.selectors.0.cel.expression: "device.driver =="
update: [{spec.config: null}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  spec:
    devices:
      requests:
        - {name: a, exactly: {deviceClassName: gpu, tolerations: [{key: a}]}}
        - {name: b, firstAvailable: [{name: c, deviceClassName: gpu, allocationMode: All}, {name: d, deviceClassName: gpu, count: 2}]}
      constraints: [{requests: [a, b/c], matchAttribute: example.com/numa}]
      config: [{requests: [b], opaque: {driver: gpu.example.com, parameters: {a: 1}}}]
mutations: 10
create: [{spec.devices.requests.0.exactly.adminAccess: true}]
update:
  - spec.devices.config: null
  - {via: status, /status.reservedFor: [{resource: pods, name: a, uid: b}]}
  - {via: status, /status.allocation.devices.results: [{request: a, driver: a, pool: b/c, device: d}]}
  - {via: status, /status.allocation.devices.results: [{request: z}]}
  - {via: status, /status.devices: [{driver: a, pool: b, device: c}]}
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  spec: {metadata: {labels: {a: b}}, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu}}]}}}
mutations: 5
update: [{spec.metadata: null}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  spec:
    driver: gpu.example.com
    pool: {name: a/b, generation: 1, resourceSliceCount: 1}
    allNodes: true
    devices:
      - name: a
        attributes: {model: {string: a}, example.com/driver: {version: 1.2.3-rc.1}}
        capacity: {memory: {value: 80Gi}}
        taints: [{key: a, effect: NoSchedule}]
mutations: 10
create: [{spec.nodeName: a}, {spec.allNodes: null, spec.nodeSelector: {}}, {spec.devices.0.attributes.a-b: {int: 1, bool: true}}]
update: [{spec.driver: other, spec.pool.name: c}, {spec.pool.generation: 2}]
steps: [{table: {}}, {delete: {}}]
