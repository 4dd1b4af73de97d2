# One machine in each of three zones. Each is a real agent, in namespaces of its own on this host.
apiVersion: v1
kind: List
items:
  - apiVersion: machine.openshift.io/v1beta1
    kind: MachineSet
    metadata:
      name: fleet-a
    spec:
      replicas: 1
      selector:
        matchLabels: {set: fleet-a}
      template:
        metadata:
          labels: {set: fleet-a}
        spec:
          metadata:
            labels: {node-role.kubernetes.io/fleet: ""}
          providerSpec:
            value: {provider: local, zone: zone-a}
  - apiVersion: machine.openshift.io/v1beta1
    kind: MachineSet
    metadata:
      name: fleet-b
    spec:
      replicas: 1
      selector:
        matchLabels: {set: fleet-b}
      template:
        metadata:
          labels: {set: fleet-b}
        spec:
          metadata:
            labels: {node-role.kubernetes.io/fleet: ""}
          providerSpec:
            value: {provider: local, zone: zone-b}
  - apiVersion: machine.openshift.io/v1beta1
    kind: MachineSet
    metadata:
      name: fleet-c
    spec:
      replicas: 1
      selector:
        matchLabels: {set: fleet-c}
      template:
        metadata:
          labels: {set: fleet-c}
        spec:
          metadata:
            labels: {node-role.kubernetes.io/fleet: ""}
          providerSpec:
            value: {provider: local, zone: zone-c}
