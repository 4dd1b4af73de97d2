# Three small web servers. berth assembles their image from its own executable, so nothing is downloaded.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hello
data:
  GREETING: Hello
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 3
  selector:
    matchLabels:
      app: hello
  template:
    metadata:
      labels:
        app: hello
    spec:
      containers:
        - name: hello
          image: localhost/hello:builtin
          envFrom:
            - configMapRef:
                name: hello
          ports:
            - name: http
              containerPort: 8080
          resources:
            requests:
              cpu: 10m
            limits:
              memory: 32Mi
          securityContext:
            runAsUser: 65534
            runAsGroup: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hello
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: hello
