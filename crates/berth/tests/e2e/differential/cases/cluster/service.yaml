base:
  apiVersion: v1
  kind: Service
  spec: {selector: {app: web}, ports: [{name: http, port: 80}, {name: dns, port: 53, protocol: UDP, targetPort: dns}]}
under: spec
ignore: [spec.clusterIP, spec.clusterIPs, spec.ports.*.nodePort, spec.healthCheckNodePort, rows.*.Cluster-IP, "rows.*.Port(s)"]
mutations: 10
create:
  - /metadata.name: 1st
  - /metadata.name: a.b
  - ports: null
  - ports.0.name: null
  - ports.1.name: http
  - ports.1: {name: again, port: 80}
  - ports.0.port: 70000
  - ports.0.targetPort: "8080"
  - ports.0.targetPort: ""
  - ports.0.protocol: tcp
  - ports.0.appProtocol: kubernetes.io/h2c
  - ports.0.nodePort: 30080
  - {type: NodePort, ports.0.nodePort: 30071, ports.1.nodePort: 30071}
  - {type: NodePort, clusterIP: None}
  - {type: LoadBalancer, clusterIP: None}
  - {type: LoadBalancer, externalTrafficPolicy: Local, loadBalancerSourceRanges: [" 10.0.0.0/8 "]}
  - {type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.1]}
  - {type: LoadBalancer, allocateLoadBalancerNodePorts: false, loadBalancerClass: example.com/lb, loadBalancerIP: junk}
  - {type: LoadBalancer, healthCheckNodePort: 30072}
  - type: Headless
  - type: ExternalName
  - {type: ExternalName, externalName: db.example.com., ports: null, internalTrafficPolicy: Local}
  - {type: ExternalName, externalName: a, clusterIP: None}
  - {type: ExternalName, externalName: a, ipFamilies: [IPv4]}
  - externalName: example.com
  - externalTrafficPolicy: Local
  - externalIPs: [192.0.2.1]
  - externalIPs: [127.0.0.1, 010.0.0.1, nowhere]
  - {loadBalancerClass: a, allocateLoadBalancerNodePorts: true, loadBalancerSourceRanges: [10.0.0.0/8]}
  - clusterIP: 10.0.0.10
  - clusterIP: 10.96.0.77
  - clusterIP: none
  - clusterIPs: [10.96.0.77]
  - {clusterIP: None, ports: null}
  - {clusterIP: None, selector: null}
  - {clusterIP: None, selector: null, ipFamilies: [IPv6]}
  - {clusterIP: None, sessionAffinity: ClientIP}
  - ipFamilyPolicy: PreferDualStack
  - ipFamilyPolicy: RequireDualStack
  - ipFamilies: [IPv6]
  - ipFamilies: [IPv4, IPv6]
  - {ipFamilies: [IPv4, IPv6], ipFamilyPolicy: PreferDualStack}
  - sessionAffinity: ClientIP
  - sessionAffinityConfig: {clientIP: {timeoutSeconds: 5}}
  - {sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 86401}}}
  - trafficDistribution: PreferSameNode
  - trafficDistribution: Nearby
update:
  - {}
  - clusterIP: None
  - clusterIP: 10.96.0.78
  - {clusterIP: null, clusterIPs: null, ipFamilies: null, ipFamilyPolicy: null}
  - ipFamilyPolicy: PreferDualStack
  - {via: status, /status.loadBalancer.ingress: [{ip: 192.0.2.1}]}
steps:
  # A dry run in Kubernetes does not look at what is free.
  - post: {apiVersion: v1, kind: Service, metadata: {name: low}, spec: {type: NodePort, ports: [{port: 80, nodePort: 80}]}}
  - post: {apiVersion: v1, kind: Service, metadata: {name: taken}, spec: {clusterIP: 10.96.0.1, ports: [{port: 80}]}}
  - merge: {spec: {type: LoadBalancer, externalTrafficPolicy: Local}}
  - {merge: {status: {loadBalancer: {ingress: [{ip: 192.0.2.1}, {hostname: lb.example.com}]}}}, via: status}
  - {merge: {status: {loadBalancer: {ingress: [{hostname: 192.0.2.1, ipMode: VIP}]}}}, via: status}
  - table: {}
  - merge: {spec: {healthCheckNodePort: 30073}}
  - merge: {spec: {loadBalancerClass: example.com/lb}}
  - merge: {spec: {type: NodePort}}
  - merge: {spec: {type: ClusterIP}}
  - merge: {spec: {type: ExternalName, externalName: example.com}}
  - table: {}
  - merge: {spec: {type: ClusterIP, externalName: null}}
  - delete: {}
---
base:
  apiVersion: v1
  kind: Service
  spec:
    type: LoadBalancer
    selector: {app: web}
    externalIPs: [192.0.2.1]
    externalTrafficPolicy: Local
    internalTrafficPolicy: Local
    ipFamilies: [IPv4]
    ipFamilyPolicy: SingleStack
    loadBalancerClass: example.com/lb
    loadBalancerSourceRanges: [10.0.0.0/8]
    sessionAffinity: ClientIP
    sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}
    ports: [{port: 443, targetPort: 8443, appProtocol: https}]
ignore: [spec.clusterIP, spec.clusterIPs, spec.ports.*.nodePort, spec.healthCheckNodePort]
mutations: 10
steps: [{delete: {}}]
---
base: {apiVersion: v1, kind: Service, spec: {type: NodePort, ports: [{port: 80}]}}
ignore: [spec.clusterIP, spec.clusterIPs, spec.ports.*.nodePort]
mutations: 0
steps:
  - apply: {spec: {type: NodePort, ports: [{name: a, port: 80}]}}
  - apply: {spec: {type: NodePort, ports: [{name: a, port: 80}, {name: b, port: 80, protocol: UDP}]}}
  - apply: {spec: {ports: [{name: a, port: 81}]}}
  - apply: {spec: {type: ExternalName, externalName: example.com}}
