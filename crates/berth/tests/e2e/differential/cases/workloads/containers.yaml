base:
  apiVersion: v1
  kind: Pod
  spec:
    automountServiceAccountToken: false
    schedulerName: none
    volumes: [{name: v}, {name: c, persistentVolumeClaim: {claimName: c}}]
    resourceClaims: [{name: gpu, resourceClaimName: gpu}]
    initContainers:
      - {name: init, image: "a:1", command: [x]}
      - {name: side, image: "a:latest", restartPolicy: Always, startupProbe: {grpc: {port: 80}}}
    containers:
      - name: a
        image: b
        ports: [{name: http, containerPort: 80, hostPort: 8080, protocol: TCP, hostIP: 127.0.0.1}]
        env:
          - {name: A, value: b}
          - {name: B, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
          - {name: C, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
          - {name: D, valueFrom: {configMapKeyRef: {name: a, key: b, optional: true}}}
          - {name: E, valueFrom: {secretKeyRef: {name: a, key: b}}}
        envFrom: [{prefix: A_, configMapRef: {name: a}}, {secretRef: {name: a}}]
        resources: {limits: {cpu: 1, memory: 1Gi, example.com/gpu: 1}, requests: {cpu: 0.5}, claims: [{name: gpu, request: a}]}
        resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
        volumeMounts: [{name: v, mountPath: /v, subPath: a, readOnly: true, recursiveReadOnly: Enabled, mountPropagation: None}]
        volumeDevices: [{name: c, devicePath: /dev/c}]
        livenessProbe: {httpGet: {port: http, scheme: HTTP, httpHeaders: [{name: A, value: b}]}, terminationGracePeriodSeconds: 1}
        readinessProbe: {tcpSocket: {port: 80}, successThreshold: 2, periodSeconds: 3, initialDelaySeconds: 1}
        startupProbe: {exec: {command: [a]}, successThreshold: 1}
        lifecycle: {postStart: {httpGet: {port: 80}}, preStop: {sleep: {seconds: 5}}}
        terminationMessagePolicy: File
        imagePullPolicy: Never
        securityContext:
          runAsUser: 1
          allowPrivilegeEscalation: false
          procMount: Default
          capabilities: {add: [SYS_ADMIN], drop: [ALL]}
          seccompProfile: {type: Localhost, localhostProfile: a.json}
          appArmorProfile: {type: Localhost, localhostProfile: a}
          windowsOptions: {runAsUserName: 'NT AUTHORITY\SYSTEM', gmsaCredentialSpecName: a, hostProcess: false}
under: spec.containers.0
mutations: 100
create:
  - {imagePullPolicy: null, image: "host:5000/a"}
  - {imagePullPolicy: null, image: "<IMAGE>"}
  - {imagePullPolicy: null, image: "Team/a"}
  - {imagePullPolicy: null, image: "team/App:latest"}
  - {imagePullPolicy: null, image: "${REGISTRY}.io/a:latest"}
  - {imagePullPolicy: null, image: "https://example.com/a"}
  - {imagePullPolicy: null, image: "a@sha256:0000000000000000000000000000000000000000000000000000000000000000"}
  - {imagePullPolicy: null, image: "a:latest@sha256:0000000000000000000000000000000000000000000000000000000000000000"}
  - {imagePullPolicy: null, image: "a:latest@sha256:00"}
  - name: init
  - restartPolicy: Always
  - restartPolicyRules: [{action: Restart}]
  - lifecycle: {stopSignal: SIGINT}
  - ports.1: {containerPort: 80}
  - ports.1: {containerPort: 81, hostPort: 8080, hostIP: 127.0.0.1}
  - /spec.initContainers.1.ports: [{containerPort: 80, name: http}]
  - /spec.hostNetwork: true
  - {/spec.hostNetwork: true, ports.0.hostPort: null}
  - env.0.name: "1 a.b-c"
  - env.0.name: B
  - env.0.name: a=b
  - env.1.value: a
  - env.1.valueFrom.fieldRef.fieldPath: "metadata.labels['a/b']"
  - env.1.valueFrom.fieldRef.fieldPath: "metadata.labels['a b']"
  - env.1.valueFrom.fieldRef.fieldPath: metadata.labels
  - env.1.valueFrom.fieldRef.fieldPath: spec.host
  - env.1.valueFrom: {fileKeyRef: {volumeName: v, path: a, key: b}}
  - env.2.valueFrom.resourceFieldRef: {resource: requests.memory, divisor: 1Mi}
  - env.2.valueFrom.resourceFieldRef: {resource: requests.memory, divisor: 1m}
  - envFrom.0.secretRef: {name: a}
  - resources.limits.memory: 128m
  - resources.requests.cpu: 0.0001
  - resources.requests.cpu: 2
  - resources.requests.example\.com/b: 1
  - resources.limits.example\.com/gpu: 0.5
  - resources.limits.gpu: 1
  - resources.limits.storage: 1Gi
  - resources.limits.hugepages-2Mi: 4Mi
  - resources.limits.hugepages-2Mi: 3Mi
  - resources.limits: {hugepages-2Mi: 4Mi}
  - /spec.resources: {limits: {cpu: 2, memory: 2Gi}}
  - /spec.resources: {limits: {cpu: 100m}}
  - /spec.resources: {requests: {cpu: 100m}}
  - /spec.resources: {limits: {ephemeral-storage: 1Gi}}
  - /spec.resources: {claims: [{name: gpu}]}
  - {/spec.resources: {limits: {cpu: 2, memory: 2Gi}}, resources: {}}
  - {/spec.resources: {requests: {cpu: 2}}, resources.limits.hugepages-2Mi: 4Mi}
  - {/spec.restartPolicy: Never, resizePolicy.0.restartPolicy: RestartContainer}
  - /spec.initContainers.0.resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
  - /spec.initContainers.0.resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]
  - /spec.initContainers.0.readinessProbe: {exec: {command: [a]}}
  - /spec.initContainers.0.lifecycle: {}
  - volumeMounts.0.subPathExpr: a
  - volumeMounts.1: {name: v, mountPath: relative, mountPropagation: Bidirectional}
  - volumeMounts.1: {name: c, mountPath: /dev/c}
  - volumeDevices.0.name: v
  - livenessProbe.exec: {command: [a]}
  - livenessProbe.httpGet.port: "80"
  - readinessProbe.terminationGracePeriodSeconds: 1
  - securityContext.privileged: true
  - securityContext.procMount: Unmasked
  - {securityContext.procMount: Unmasked, /spec.hostUsers: false}
  - securityContext.windowsOptions.hostProcess: true
  - /spec.os: {name: windows}
  - /spec.os: {name: linux}
  - /metadata.annotations: {container.apparmor.security.beta.kubernetes.io/init: runtime/default}
  - /metadata.annotations: {container.apparmor.security.beta.kubernetes.io/a: unconfined}
  - /metadata.annotations: {container.apparmor.security.beta.kubernetes.io/b: unconfined}
  - /metadata.annotations: {container.seccomp.security.alpha.kubernetes.io/a: unconfined}
  - /metadata.annotations: {seccomp.security.alpha.kubernetes.io/pod: docker/default}
  - /metadata.annotations: {controller.kubernetes.io/pod-deletion-cost: "01"}
