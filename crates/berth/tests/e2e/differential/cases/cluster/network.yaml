base:
  apiVersion: v1
  kind: Endpoints
  subsets:
    - addresses: [{ip: 10.0.0.1, hostname: a, nodeName: node}, {ip: "2001:db8::1"}]
      notReadyAddresses: [{ip: 10.0.0.2}]
      ports: [{name: a, port: 80, appProtocol: http}, {name: b, port: 53, protocol: UDP}]
mutations: 10
create: [{subsets.0.addresses.0.ip: 169.254.0.1}, {subsets.0: {ports: [{port: 1}]}}, {subsets.0.ports.1.name: a}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  addressType: IPv4
  ports: [{port: 80}, {name: b, protocol: UDP, appProtocol: dns}]
  endpoints:
    - {addresses: [10.0.0.1], hostname: a, nodeName: node, zone: z, conditions: {ready: true}, deprecatedTopology: {a: b}}
    - {addresses: [10.0.0.2, 10.0.0.3, 10.0.0.4], hints: {forZones: [{name: z}], forNodes: [{name: node}]}}
mutations: 10
create:
  - addressType: IPv6
  - {addressType: FQDN, endpoints: [{addresses: [example.com, local]}]}
  - {endpoints: null, ports: null}
update: [{addressType: FQDN}, {ports.0.port: 81}, {/metadata.labels: {a: b}}, {/metadata.annotations: {a: b}}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: networking.k8s.io/v1
  kind: Ingress
  spec:
    ingressClassName: nginx
    defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: files}}
    tls: [{hosts: ["*.example.com"], secretName: tls}]
    rules:
      - host: www.example.com
        http:
          paths:
            - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
            - {path: /a(/|$)(.*), pathType: ImplementationSpecific, backend: {service: {name: web, port: {name: http}}}}
under: spec
mutations: 10
create:
  - {rules: null, defaultBackend: null}
  - rules.0.host: 10.0.0.1
  - rules.0.host: "*"
  - rules.0.host: "*.example.com"
  - rules.0.http.paths.0.path: /a//b/..
  - rules.0.http.paths.0.pathType: null
  - rules.0.http.paths.1.path: null
  - rules.0.http.paths.0.backend.service.port.name: http
  - /metadata.annotations: {kubernetes.io/ingress.class: other}
  - /metadata.annotations: {kubernetes.io/ingress.class: nginx}
  - {/metadata.annotations: {kubernetes.io/ingress.class: nginx}, ingressClassName: null}
update:
  - /metadata.annotations: {kubernetes.io/ingress.class: other}
  - tls: null
  - {via: status, /status.loadBalancer.ingress: [{ip: nowhere}, {hostname: 10.0.0.1}]}
steps: [{merge: {status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}}, via: status}, {table: {}}, {delete: {}}]
---
base:
  apiVersion: networking.k8s.io/v1
  kind: IngressClass
  spec: {controller: example.com/ingress, parameters: {apiGroup: example.com, kind: Settings, name: a}}
under: spec
mutations: 10
create: [{controller: nginx}, {parameters.scope: Namespace}, {parameters.namespace: a}]
update: [{controller: example.com/other}, {parameters: null}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  spec:
    podSelector: {matchLabels: {app: web}, matchExpressions: [{key: tier, operator: In, values: [a]}]}
    ingress: [{from: [{podSelector: {}, namespaceSelector: {matchLabels: {a: b}}}], ports: [{port: http}]}, {}]
    egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}], ports: [{port: 80, endPort: 90, protocol: UDP}]}]
under: spec
mutations: 10
create:
  - egress: []
  - podSelector: null
  - policyTypes: [Ingress, Egress, Ingress]
  - egress.0.to.0.ipBlock.cidr: 10.0.0.1/8
  - egress.0.to.0.ipBlock.except: [11.0.0.0/16, 10.0.0.0/8, "::/64"]
  - egress.0.to.0.podSelector: {}
  - egress.0.ports.0.endPort: 79
update: [{egress: null}]
steps: [{table: {}}, {delete: {}}]
---
base:
  apiVersion: networking.k8s.io/v1
  kind: IPAddress
  metadata: {name: "2001:db8::5"}
  spec: {parentRef: {group: example.com, resource: gateways, namespace: a, name: b}}
create: [{/metadata.name: "2001:DB8::5"}, {/metadata.name: word}, {spec.parentRef: null}, {spec.parentRef: {}}]
update: [{spec.parentRef.name: c}]
steps: [{table: {}}, {delete: {}}]
---
base: {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, spec: {cidrs: [10.250.0.0/24]}}
create:
  - {}
  - spec.cidrs: []
  - spec.cidrs: [10.250.0.1/24]
  - spec.cidrs: [10.250.0.0/24, 10.251.0.0/24]
  - spec.cidrs: [10.250.0.0/24, "2001:db8::/64"]
