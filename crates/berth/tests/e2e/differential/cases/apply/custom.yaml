given:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: things.$NS.example.com}
    spec:
      group: $NS.example.com
      scope: Namespaced
      names: {plural: things, kind: Thing}
      versions:
        - name: v1
          served: true
          storage: true
          subresources:
            status: {}
            scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}
          schema:
            openAPIV3Schema:
              type: object
              properties:
                status: {type: object, x-kubernetes-preserve-unknown-fields: true}
                spec:
                  type: object
                  properties:
                    size: {type: integer}
                    note: {type: string, nullable: true}
                    free: {x-kubernetes-preserve-unknown-fields: true}
                    whole: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}
                    words: {type: array, items: {type: string}}
                    tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
                    groups: {type: object, additionalProperties: {type: object, properties: {a: {type: string}}}}
                    ports:
                      type: array
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [port, kind]
                      items:
                        type: object
                        required: [port]
                        properties: {port: {type: integer}, kind: {type: string, default: tcp}, name: {type: string}}
base: {apiVersion: $NS.example.com/v1, kind: Thing}
mutations: 0
steps:
  - manager: one
    apply:
      spec: {size: 1, free: {a: {b: [1]}}, whole: {a: b}, words: [a], tags: [a], groups: {g: {a: b}}, ports: [{port: 1}]}
  - {apply: {spec: {free: {a: {c: 1}}, tags: [b], ports: [{port: 1, name: a}, {port: 1, kind: udp}]}}, manager: two}
  - {apply: {spec: {free: {a: {b: [2]}}, whole: {c: d}, words: [b]}}, manager: three}
  - {apply: {spec: {free: {a: 1}}}, manager: three, query: dryRun=All}
  - {apply: {spec: {note: null}}, manager: three}
  - {apply: {spec: {note: text}}, manager: four}
  - {apply: {status: {a: {b: c}}, metadata: {labels: {a: b}}}, via: status, manager: one}
  - {merge: {spec: {groups: {h: {a: c}}}}, manager: editor}
  - {merge: {status: {size: 1}}, via: status, manager: editor}
  - {merge: {spec: {replicas: 3}}, via: scale, manager: scaler, ignore: [metadata.managedFields]}
  - {apply: {spec: {size: 1}}, manager: one}
  - {apply: {spec: {}}, manager: one}
  - {apply: {}, manager: two}
  - {apply: {spec: {other: 1}}, known: Kubernetes answers 500}
  - strategic: {spec: {size: 2}}
  - put: {metadata.resourceVersion: null}
  - {put: {metadata.resourceVersion: null}, via: status}
  - post: {apiVersion: $NS.example.com/v1, kind: Thing, metadata: {name: made}, spec: {ports: [{port: 2}], free: {a: {}}}}
