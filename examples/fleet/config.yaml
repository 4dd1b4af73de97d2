apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-motd
  labels: {machineconfiguration.openshift.io/role: fleet}
spec:
  config:
    ignition: {version: 3.2.0}
    storage:
      files:
        - path: /etc/motd
          mode: 0644
          contents: {source: "data:,Welcome%20to%20the%20fleet%0A"}
