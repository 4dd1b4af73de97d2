base:
  apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  spec:
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}
    minReplicas: 2
    maxReplicas: 5
    metrics:
      - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
      - {type: External, external: {metric: {name: a, selector: {matchLabels: {a: b}}}, target: {type: AverageValue, averageValue: 1}}}
      - {type: Pods, pods: {metric: {name: a}, target: {type: AverageValue, averageValue: 1k}}}
      - {type: Object, object: {describedObject: {kind: Service, name: a}, metric: {name: a}, target: {type: Value, value: 1}}}
      - {type: ContainerResource, containerResource: {name: memory, container: a, target: {type: AverageValue, averageValue: 1Gi}}}
    behavior:
      scaleDown: {stabilizationWindowSeconds: 1, selectPolicy: Min, tolerance: 0.1, policies: [{type: Pods, value: 1, periodSeconds: 1}]}
under: spec
mutations: 80
# The JSON of the behaviour is spelled otherwise; the last step shows that it survives.
ignore: [status, metadata.annotations.autoscaling.alpha.kubernetes.io/conditions, metadata.annotations.autoscaling.alpha.kubernetes.io/behavior]
create:
  - {metrics: null, behavior: {}, minReplicas: null}
  - scaleTargetRef.apiVersion: null
  - scaleTargetRef: {apiVersion: v1, kind: ReplicationController, name: a}
  - metrics.0.resource.target.averageValue: 1
  - metrics.1.external.target.value: 1
  - metrics.0.pods: {}
steps:
  - table: {}
  - get: {}
    path: /apis/autoscaling/v1/namespaces/$NS/horizontalpodautoscalers/$NS
  - merge: {spec: {maxReplicas: 6, targetCPUUtilizationPercentage: 60}}
    path: /apis/autoscaling/v1/namespaces/$NS/horizontalpodautoscalers/$NS
  - get: {}
---
base:
  apiVersion: autoscaling/v1
  kind: HorizontalPodAutoscaler
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, maxReplicas: 5, targetCPUUtilizationPercentage: 50}
under: spec
ignore: [status, metadata.annotations]
create:
  - targetCPUUtilizationPercentage: null
  - targetCPUUtilizationPercentage: 0
  - /metadata.annotations: {autoscaling.alpha.kubernetes.io/metrics: "[1", autoscaling.alpha.kubernetes.io/behavior: "7"}
steps:
  - table: {}
  - get: {}
    path: /apis/autoscaling/v2/namespaces/$NS/horizontalpodautoscalers/$NS
