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
            scale: {specReplicasPath: .spec.count, statusReplicasPath: .status.count, labelSelectorPath: .status.selector}
          additionalPrinterColumns:
            - {name: Count, type: integer, jsonPath: .spec.count}
            - {name: Port, type: string, priority: 1, jsonPath: '.spec.ports[?(@.name=="a")].port'}
            - {name: Set, type: string, jsonPath: .spec.set}
            - {name: Absent, type: date, jsonPath: .spec.time}
          schema:
            openAPIV3Schema:
              type: object
              x-kubernetes-validations: [{rule: "self.metadata.name != 'root'"}]
              properties:
                status: {type: object, properties: {count: {type: integer, maximum: 9}, selector: {type: string}}}
                spec:
                  type: object
                  required: [count]
                  x-kubernetes-validations:
                    - {rule: "!has(self.max__dash__count) || self.count <= self.max__dash__count", fieldPath: .count, reason: FieldValueForbidden}
                    - {rule: "self.color != 'green' || self.ratio > 0.5", messageExpression: "'no ' + self.color"}
                  properties:
                    count: {type: integer, minimum: 0, maximum: 10, exclusiveMaximum: true}
                    max-count: {type: integer, format: int32}
                    ratio: {type: number, multipleOf: 0.1}
                    color: {type: string, enum: [red, green], default: red}
                    word: {type: string, minLength: 2, maxLength: 3, pattern: '^\pL+$', x-kubernetes-validations: [{rule: self == oldSelf}]}
                    maybe: {type: string, nullable: true, default: a}
                    time: {type: string, format: date-time}
                    wait: {type: string, format: duration, x-kubernetes-validations: [{rule: "self < duration('1h')"}]}
                    address: {type: string, anyOf: [{format: ipv4}, {format: ipv6}]}
                    either: {x-kubernetes-int-or-string: true}
                    set: {type: array, maxItems: 2, x-kubernetes-list-type: set, items: {type: string, maxLength: 9}, x-kubernetes-validations: [{rule: self == oldSelf}]}
                    map: {type: object, maxProperties: 1, additionalProperties: {type: integer, x-kubernetes-validations: [{rule: self > 0}]}}
                    free: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {closed: {type: object}}}
                    inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                    choice: {type: object, oneOf: [{required: [a]}, {required: [b]}], properties: {a: {type: string}, b: {type: string}}}
                    ports:
                      type: array
                      maxItems: 9
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          port: {type: integer, default: 80, x-kubernetes-validations: [{rule: self >= oldSelf}]}
base:
  apiVersion: $NS.example.com/v1
  kind: Thing
  spec: {count: 1, word: ab, set: [a, b], ports: [{name: a}, {name: b, port: 5}]}
  status: {count: 3}
under: spec
create:
  - /metadata.name: root
  - count: null
  - count: "1"
  - count: 10
  - count: 1.5
  - max-count: 0
  - max-count: 3000000000
  - ratio: 0.3
  - ratio: 0.35
  - color: blue
  - color: green
  - {color: green, ratio: 0.2}
  - word: é
  - word: éééé
  - word: "12"
  - time: today
  - time: "2030-01-02T03:04:05+01:00"
  - wait: 2h
  - wait: 90s
  - address: "::1"
  - address: host
  - either: 5%
  - either: true
  - set: [a, a]
  - set: [a, b, c]
  - set: [null]
  - map: {a.b: 0}
  - map: {a: x}
  - map: {a: 1, b: 2}
  - {junk: 1, free: {kept: [null], closed: {junk: 1}}, /junk: 2}
  - inner: {a: 1}
  - inner: {apiVersion: v1, kind: Pod, metadata: {name: a, junk: 1}, spec: {}}
  - inner: {apiVersion: v1, kind: Pod, metadata: {labels: {"a b": c}}}
  - choice: {}
  - choice: {a: x, b: x}
  - ports: [{name: a}, {name: a, port: 1}]
update:
  - word: cd
  - set: [b, a]
  - set: [a]
  - ports: [{name: b, port: 4}]
  - ports: [{name: c, port: 4}]
  - /status.count: 1
  - /metadata.labels.a: b
  - {via: status, /status.count: 10}
  - {via: status, /status.count: 2, count: 5, /metadata.labels.a: b}
steps:
  - json: [{op: add, path: /spec/maybe, value: null}, {op: add, path: /spec/color, value: null}, {op: add, path: /spec/time, value: null}]
  - {merge: {status: {count: 2, selector: a=b}}, via: status}
  - {merge: {spec: {replicas: 4}}, via: scale}
  - {merge: {spec: {replicas: 40}}, via: scale}
  - {get: {}, via: scale}
  - table: {}
  - delete: {}
