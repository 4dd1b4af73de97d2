# Releases reach a pool through the configs of the role `worker`, so it takes those too.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: fleet
spec:
  maxUnavailable: 1
  nodeSelector:
    matchLabels: {node-role.kubernetes.io/fleet: ""}
  machineConfigSelector:
    matchExpressions:
      - {key: machineconfiguration.openshift.io/role, operator: In, values: [worker, fleet]}
