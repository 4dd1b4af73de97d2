base:
  apiVersion: v1
  kind: PersistentVolume
  spec:
    capacity: {storage: 1Gi}
    accessModes: [ReadWriteOnce]
    storageClassName: $NS
    csi: {driver: csi.example.com, volumeHandle: a, nodePublishSecretRef: {name: a, namespace: b}, nodeStageSecretRef: {name: a}}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}
under: spec
ignore: [status]
mutations: 10
create:
  - csi: null
  - capacity: {cpu: 1}
  - capacity.storage: 100m
  - hostPath: {path: /data}
  - volumeAttributesClassName: ""
  - {csi: null, hostPath: {path: /}, persistentVolumeReclaimPolicy: Recycle}
  - {csi: null, hostPath: {path: /data}, volumeAttributesClassName: gold}
  - {csi: null, local: {path: data}}
  - {csi: null, local: {path: /a/../b}, nodeAffinity: null}
  - {csi: null, nfs: {server: a, path: b}}
  - {csi: null, rbd: {monitors: [a], image: b}}
  - {csi: null, cephfs: {monitors: [a]}}
  - {csi: null, glusterfs: {endpoints: a, path: b, endpointsNamespace: ""}}
  - {csi: null, iscsi: {targetPortal: a, iqn: "iqn.2001-04.com.example:disk", lun: 0}}
  - {csi: null, cinder: {volumeID: a, secretRef: {name: a}}}
  - {csi: null, azureFile: {secretName: a, shareName: b}}
  - {csi: null, azureDisk: {diskName: a, diskURI: "https://a"}}
  - {csi: null, gcePersistentDisk: {}}
  - {csi: null, awsElasticBlockStore: {volumeID: a}}
update:
  - csi.volumeHandle: b
  - csi.controllerExpandSecretRef: {name: a, namespace: b}
  - volumeMode: Block
  - nodeAffinity: null
  - {capacity.storage: 2Gi, storageClassName: other}
---
base:
  apiVersion: v1
  kind: PersistentVolumeClaim
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: "", selector: {matchLabels: {a: b}}}
under: spec
mutations: 10
create:
  - dataSource: {kind: PersistentVolumeClaim, name: a}
  - dataSource: {apiGroup: example.com, kind: Backup, name: a}
  - dataSourceRef: {apiGroup: example.com, kind: Backup, name: a}
  - dataSourceRef: {kind: PersistentVolumeClaim, name: a, namespace: b}
  - {dataSource: {kind: PersistentVolumeClaim, name: a}, dataSourceRef: {kind: PersistentVolumeClaim, name: b}}
  - resources.requests.storage: 100m
  - /metadata.annotations: {volume.beta.kubernetes.io/storage-class: old}
update:
  - volumeName: a
  - volumeMode: Block
  - storageClassName: other
  - resources.requests.storage: "1073741824"
  - /metadata.annotations: {volume.beta.kubernetes.io/storage-class: old}
  - {via: status, /status: {phase: Bound, capacity: {storage: -1}}}
steps: [{table: {}}]
---
base:
  apiVersion: storage.k8s.io/v1
  kind: StorageClass
  provisioner: example.com/Disks
  parameters: {a: b}
  allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a, b]}]}]
mutations: 10
create: [{reclaimPolicy: Recycle}, {allowedTopologies.1: {matchLabelExpressions: [{key: zone, values: [b, a]}]}}]
update: [{parameters.a: c, provisioner: b, reclaimPolicy: Retain, volumeBindingMode: WaitForFirstConsumer}, {allowVolumeExpansion: true}]
steps: [{table: {}}, {delete: {}}]
---
base: {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: csi.example.com, parameters: {a: b}}
ignore: [metadata.finalizers]
mutations: 5
update: [{driverName: other, parameters.a: c}]
steps: [{table: {}}]
---
base:
  apiVersion: storage.k8s.io/v1
  kind: CSIDriver
  spec: {tokenRequests: [{audience: a, expirationSeconds: 600}], fsGroupPolicy: File, volumeLifecycleModes: [Ephemeral]}
mutations: 10
create: [{spec: null}, {/metadata.name: Mixed.Case}, {spec.nodeAllocatableUpdatePeriodSeconds: 5}]
update: [{spec.attachRequired: false}, {spec.podInfoOnMount: true}, {spec.volumeLifecycleModes: null}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: storage.k8s.io/v1
  kind: CSINode
  spec: {drivers: [{name: csi.example.com, nodeID: a, topologyKeys: [example.com/zone], allocatable: {count: 1}}]}
mutations: 10
create: [{spec: null}]
update: [{spec.drivers.0.nodeID: b}, {spec.drivers.0.allocatable.count: 2}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: storage.k8s.io/v1
  kind: CSIStorageCapacity
  storageClassName: a
  capacity: 1.5Gi
  nodeTopology: {matchLabels: {a: b}}
mutations: 5
create: [{capacity: "1.500"}, {capacity: "1.50"}, {capacity: 1E3}, {capacity: 9Ei}, {capacity: "1e19"}, {capacity: 0.1Mi}, {capacity: 1K}]
update: [{storageClassName: b, nodeTopology: null}]
steps: [{delete: {}}]
---
base:
  apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  spec: {attacher: csi.example.com, nodeName: a, source: {persistentVolumeName: b}}
under: spec
mutations: 5
create:
  - source: {inlineVolumeSpec: {accessModes: [ReadWriteOnce], csi: {driver: a, volumeHandle: b}}}
  - source: {inlineVolumeSpec: {capacity: {storage: 1}, hostPath: {path: /a}}}
update: [{nodeName: b}, {via: status, /status.attached: true}]
steps: [{table: {}}, {delete: {}}]
