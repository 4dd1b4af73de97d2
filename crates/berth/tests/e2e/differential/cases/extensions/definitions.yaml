base:
  apiVersion: apiextensions.k8s.io/v1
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
        schema:
          openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {a: {type: string}}}}}
under: spec.versions.0
create:
  - {}
  - /metadata.name: other.example.com
  - /spec.scope: Galaxy
  - /spec.names.listKind: Thing
  - /spec.names.shortNames: [Bad]
  - /spec.preserveUnknownFields: true
  - /spec.conversion: {strategy: Webhook}
  - /spec.conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v9], clientConfig: {url: "http://a"}}}
  - /spec.conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {name: a, namespace: b}}}}
  - storage: false
  - name: V1
  - schema: null
  - deprecationWarning: old
  - subresources: {status: {}, scale: {specReplicasPath: .spec.a, statusReplicasPath: .status.a}}
  - subresources: {scale: {specReplicasPath: .a, statusReplicasPath: .spec.a, labelSelectorPath: .b}}
  - additionalPrinterColumns: [{name: A, type: text, format: x, jsonPath: spec}]
  - selectableFields: [{jsonPath: .spec.a}]
  - selectableFields: [{jsonPath: .spec}]
  - schema.openAPIV3Schema.type: null
  - schema.openAPIV3Schema.properties.metadata: {type: object, properties: {name: {type: string, maxLength: 9}}}
  - schema.openAPIV3Schema.properties.metadata: {type: object, properties: {labels: {type: object}}}
  - schema.openAPIV3Schema.properties.metadata: {type: object, description: text}
  - schema.openAPIV3Schema.properties.kind: {type: integer}
  - schema.openAPIV3Schema.anyOf: [{required: [b]}, {properties: {b: {minimum: 1}}}]
  - {schema.openAPIV3Schema.oneOf: [{required: [spec]}], subresources: {status: {}}}
  - schema.openAPIV3Schema.additionalProperties: true
  - schema.openAPIV3Schema: {x-kubernetes-preserve-unknown-fields: true}
  - schema.openAPIV3Schema: {type: object, additionalProperties: {type: string}}
---
base:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: things.$NS.example.com}
  spec:
    group: $NS.example.com
    scope: Cluster
    names: {plural: things, kind: Thing}
    versions:
      - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {a: {type: string}}}}}
under: spec.versions.0.schema.openAPIV3Schema.properties
create:
  - a: {}
  - a: {type: text}
  - a: {type: array}
  - a: {type: array, items: {}}
  - a: {type: array, items: {type: string, junk: 1, description: "", nullable: false}}
  - a: {type: array, items: {type: string}, uniqueItems: true}
  - a: {type: string, pattern: "(?!a)"}
  - a: {type: string, pattern: '^[\w-.\/]+{x}\z', format: anything}
  - a: {type: string, $ref: b}
  - a: {type: string, default: 1}
  - a: {type: string, default: c, enum: [a, b]}
  - a: {type: integer, minimum: 0, maximum: 1.5, default: 0}
  - a: {type: object, default: {b: 1}}
  - a: {type: object, default: {}, required: [b], properties: {b: {type: string, default: x}}}
  - a: {type: object, default: {}, properties: {b: {type: string, default: x}}, x-kubernetes-validations: [{rule: self.b == 'x'}]}
  - a: {type: object, properties: {b: {type: string}}, additionalProperties: false}
  - a: {type: object, properties: {b: {type: string}}, additionalProperties: true}
  - a: {type: object, properties: {}, additionalProperties: {type: string}}
  - a: {type: object, x-kubernetes-preserve-unknown-fields: false}
  - a: {type: object, x-kubernetes-embedded-resource: true}
  - a: {type: object, anyOf: [{properties: {b: {minimum: 1}}}]}
  - a: {type: object, oneOf: [{type: object, description: b}]}
  - a: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], pattern: ^a}
  - a: {x-kubernetes-int-or-string: true, allOf: [{anyOf: [{type: integer}, {type: string}]}, {pattern: a}]}
  - a: {x-kubernetes-int-or-string: true, type: string}
  - a: {x-kubernetes-int-or-string: true, x-kubernetes-preserve-unknown-fields: true}
  - a: {type: string, anyOf: [{type: integer}, {type: string}]}
  - a: {type: string, x-kubernetes-map-type: atomic}
  - a: {type: string, x-kubernetes-list-type: atomic}
  - a: {type: array, x-kubernetes-list-type: set, items: {type: object}}
  - a: {type: array, x-kubernetes-list-type: map, items: {type: object}}
  - a: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {type: object, properties: {k: {type: string}}}}
  - a.x-kubernetes-validations: [{rule: "self =="}]
  - a.x-kubernetes-validations: [{rule: self}]
  - a.x-kubernetes-validations: [{rule: self == 1}]
  - a.x-kubernetes-validations: [{rule: self.nothing()}]
  - a.x-kubernetes-validations: [{rule: "true", reason: Other, fieldPath: .b, messageExpression: "1", optionalOldSelf: true}]
  - a.x-kubernetes-validations: [{rule: "true", message: "two\nlines"}]
  - a.x-kubernetes-validations: [{rule: "!oldSelf.hasValue() || oldSelf.value() == self", optionalOldSelf: true}]
  - a.x-kubernetes-validations: [{rule: "math.greatest(1, 2) == 2"}]
  - a.x-kubernetes-validations: [{rule: "cel.bind(x, 1, x == 1)"}]
  - a.x-kubernetes-validations: [{rule: "base64.encode(b'a') != ''"}]
  - a.x-kubernetes-validations: [{rule: "type(duration('1s')) == google.protobuf.Duration"}]
  - a: {type: object, x-kubernetes-validations: [{rule: has(self.b)}]}
  - a: {type: array, items: {type: string, maxLength: 1, x-kubernetes-validations: [{rule: self == oldSelf}]}, maxItems: 1}
  - a: {type: array, items: {type: array, items: {type: integer}}, x-kubernetes-validations: [{rule: "self.all(x, x.all(y, y > 0))"}]}
    ignore: [causes]
