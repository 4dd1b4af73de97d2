# Which kinds can be replaced without saying which revision was read.
base: {apiVersion: policy/v1, kind: PodDisruptionBudget}
ignore: [status]
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: storage.k8s.io/v1, kind: CSIDriver}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: storage.k8s.io/v1, kind: CSINode, spec: {drivers: [{name: a, nodeID: b}]}}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, storageClassName: a}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: a}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: a, parameters: {a: b}}
ignore: [metadata.finalizers]
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, spec: {attacher: a, nodeName: b, source: {persistentVolumeName: c}}}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: a}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, spec: {policyName: $NS, validationActions: [Warn]}}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {}}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: resource.k8s.io/v1, kind: DeviceClass}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: a.b/c}}
mutations: 0
update: [{metadata.resourceVersion: null}]
---
base: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4}
mutations: 0
update: [{metadata.resourceVersion: null}]
