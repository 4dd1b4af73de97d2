base:
  apiVersion: v1
  kind: PodTemplate
  template:
    spec:
      containers: [{name: a, image: b, volumeMounts: [{name: a, mountPath: /a}]}]
      volumes:
        - {name: a, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
        - {name: b, hostPath: {path: /a, type: Directory}}
        - {name: c, secret: {secretName: a, defaultMode: 256, items: [{key: a, path: b, mode: 256}]}}
        - {name: d, configMap: {name: a, items: [{key: a, path: b/c}]}}
        - name: e
          downwardAPI:
            items: [{path: a, fieldRef: {fieldPath: metadata.labels}}, {path: b, resourceFieldRef: {containerName: a, resource: limits.cpu}}]
        - name: f
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 600}
              - configMap: {name: a, items: [{key: a, path: a}]}
              - secret: {name: a, items: [{key: a, path: b}]}
              - downwardAPI: {items: [{path: c, fieldRef: {fieldPath: metadata.name}}]}
        - name: g
          ephemeral:
            volumeClaimTemplate:
              metadata: {labels: {a: b}}
              spec:
                accessModes: [ReadWriteOnce]
                storageClassName: a
                volumeMode: Block
                selector: {matchLabels: {a: b}}
                resources: {requests: {storage: 1Gi}}
                dataSource: {apiGroup: example.com, kind: Snapshot, name: a}
        - {name: h, csi: {driver: example.com, nodePublishSecretRef: {name: a}}}
        - {name: i, nfs: {server: a, path: /a}}
        - {name: j, persistentVolumeClaim: {claimName: a}}
under: template.spec.volumes
mutations: 100
create:
  - 0.hostPath: {path: /a}
  - 0: {name: a, image: {reference: a}}
  - 1.name: a
  - {2.secret.items.1: {key: b, path: b}, known: the warning starts with the path of the field}
  - {3.configMap.items.1: {key: b, path: b}, known: the warning starts with the path of the field}
  - 5.projected.sources.1.configMap.items.0.path: b
  - {5.projected.sources.1.configMap.items.0.path: token, known: the warning starts with the path of the field}
  - 5.projected.sources.1.secret: {name: a}
  - {5.projected.sources.1: {clusterTrustBundle: {name: a, path: a}}, known: the warning starts with the path of the field}
  - 6.ephemeral.volumeClaimTemplate.metadata.name: a
  - 6.ephemeral.volumeClaimTemplate.spec.accessModes.1: ReadWriteOncePod
  - 6.ephemeral.volumeClaimTemplate.spec.dataSourceRef: {kind: PersistentVolumeClaim, name: a}
update:
  - 0.emptyDir: {}
steps:
  - table: {}
  - delete: {}
---
base:
  apiVersion: v1
  kind: PodTemplate
  template:
    spec:
      containers: [{name: a, image: b}]
      volumes:
        - {name: a, gitRepo: {repository: a, directory: b}}
        - {name: b, gcePersistentDisk: {pdName: a, partition: 1}}
        - {name: c, awsElasticBlockStore: {volumeID: a, partition: 1}}
        - name: d
          iscsi: {targetPortal: a, iqn: "iqn.2001-04.com.example:a", lun: 1, initiatorName: eui.0123456789abcdef, chapAuthSession: true, secretRef: {name: a}}
        - {name: e, glusterfs: {endpoints: a, path: b}}
        - {name: f, flocker: {datasetName: a}}
        - {name: g, rbd: {monitors: [a], image: b}}
        - {name: h, cinder: {volumeID: a, secretRef: {name: a}}}
        - {name: i, cephfs: {monitors: [a]}}
        - {name: j, quobyte: {registry: "a:1", volume: b, tenant: c}}
        - {name: k, fc: {targetWWNs: [a], lun: 1}}
        - {name: l, flexVolume: {driver: a, options: {a: b}}}
        - {name: m, azureFile: {secretName: a, shareName: b}}
        - {name: "n", vsphereVolume: {volumePath: a}}
        - {name: o, photonPersistentDisk: {pdID: a}}
        - {name: p, portworxVolume: {volumeID: a}}
        - {name: q, azureDisk: {diskName: a, diskURI: "https://example.com/a", kind: Shared, cachingMode: None}}
        - {name: r, storageos: {volumeName: a, volumeNamespace: b, secretRef: {name: a}}}
        - {name: s, scaleIO: {gateway: a, system: b, volumeName: c, secretRef: {name: a}}}
mutations: 100
