# A web server in each zone. berth assembles the image from its own executable, so nothing is downloaded.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {node-role.kubernetes.io/fleet: ""}
      # Without minDomains, the first machine to join would get all three.
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          minDomains: 3
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: web
          image: localhost/hello:builtin
          # The release brings this.
          envFrom:
            - configMapRef: {name: web, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {port: http}
            periodSeconds: 1
            timeoutSeconds: 5
          # It serves on until every node has heard that it is leaving.
          lifecycle:
            preStop:
              sleep: {seconds: 4}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
