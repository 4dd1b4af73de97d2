# It ignores SIGTERM, and costs a drain only its own grace period.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stubborn
spec:
  replicas: 1
  selector:
    matchLabels: {app: stubborn}
  template:
    metadata:
      labels: {app: stubborn}
    spec:
      nodeSelector: {node-role.kubernetes.io/fleet: ""}
      terminationGracePeriodSeconds: 1
      containers:
        - name: stubborn
          image: localhost/hello:builtin
          args: [--ignore-term]
