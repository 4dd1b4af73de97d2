# Faults that need a real node. Each has a namespace of its name; docs/why.md describes the steps.
- name: image-missing
  why: {pod/app: ImagePullFailed}
  steps: [{make: pod/app, container: {image: "127.0.0.1:1/shop:1"}}]
- name: image-never
  why: {pod/app: ImageNotPresent}
  steps: [{make: pod/app, container: {image: "example.test/missing:1", imagePullPolicy: Never}}]
- name: image-name
  why: {pod/app: InvalidImageName}
  steps: [{make: pod/app, container: {image: "example.test/Shop:1"}}]
- name: config-map
  why: {pod/app: ConfigMapMissing}
  steps:
    - {make: configmap/settings}
    - {make: pod/app, container: {envFrom: [{configMapRef: {name: setings}}]}}
- name: secret-key
  why: {pod/app: KeyMissing}
  steps:
    - {make: secret/database, with: {stringData: {user: "", passwd: ""}}}
    - {make: pod/app, container: {env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: database, key: password}}}]}}
- name: secret-volume
  why: {pod/app: SecretMissing}
  steps:
    - make: pod/app
      pod: {volumes: [{name: tls, secret: {secretName: tls}}]}
      container: {volumeMounts: [{name: tls, mountPath: /tls}]}
- name: host-path
  why: {pod/app: MountFailed}
  steps:
    - make: pod/app
      pod: {volumes: [{name: data, hostPath: {path: /srv/absent, type: Directory}}]}
      container: {volumeMounts: [{name: data, mountPath: /data}]}
- name: command
  why: {pod/app: CommandNotRunnable}
  steps: [{make: pod/app, container: {command: [/bin/serve]}}]
- name: non-root
  why: {pod/app: RunsAsRoot}
  steps: [{make: pod/app, pod: {securityContext: {runAsNonRoot: true}}}]
- name: tiny-limit
  why: {pod/app: MemoryLimitTooLow}
  steps: [{make: pod/app, container: {resources: {limits: {memory: 128Ki}}}}]
- name: out-of-memory
  why: {pod/app: OutOfMemory}
  steps:
    - make: pod/app
      container: {command: [sh, -c, "sleep 2; exec dd if=/dev/zero of=/dev/null bs=200M"], resources: {limits: {memory: 32Mi}}}
- name: crash
  why: {pod/app: ContainerCrashed}
  steps: [{make: pod/app, container: {command: [sh, -c, "echo starting; echo 'fatal: DATABASE_URL is not set'; exit 3"]}}]
- name: exits
  why: {deployment/report: ContainerExits}
  steps: [{make: deployment/report, container: {command: [echo, done]}}]
- name: init
  why: {pod/app: ContainerCrashed}
  steps:
    - make: pod/app
      pod: {initContainers: [{name: migrate, image: "example.test/busybox:1", command: [sh, -c, "echo no such table; exit 1"]}]}
- name: post-start
  why: {pod/app: HookFailed}
  steps: [{make: pod/app, container: {lifecycle: {postStart: {exec: {command: [sh, -c, "exit 7"]}}}}}]
- name: readiness
  why: {service/web: ReadinessProbeFailing, deployment/web: ReadinessProbeFailing}
  steps:
    - {make: deployment/web, container: {readinessProbe: {httpGet: {path: /ready, port: 8081}, periodSeconds: 2}}}
    - {make: service/web, with: {spec: {selector: {app: web}, ports: [{port: 80}]}}}
- name: liveness
  why: {pod/app: LivenessProbeFailing}
  steps:
    - make: pod/app
      container: {livenessProbe: {exec: {command: [cat, /tmp/alive]}, periodSeconds: 2, failureThreshold: 1}}
- name: startup
  why: {pod/app: StartupProbeFailing}
  steps: [{make: pod/app, container: {startupProbe: {tcpSocket: {port: 9000}, periodSeconds: 2, failureThreshold: 1}}}]
- name: readiness-gate
  why: {pod/app: ReadinessGate}
  steps: [{make: pod/app, pod: {readinessGates: [{conditionType: example.test/registered}]}}]
- name: grace
  why: {pod/app: GracePeriod}
  steps:
    - {make: pod/app, pod: {terminationGracePeriodSeconds: 3600}, container: {command: [sleep, "86400"]}}
    - {await: pod/app, at: /status/phase, is: Running}
    - {delete: pod/app}
- name: finalizer
  why: {pod/app: Finalizer}
  steps:
    - {make: pod/app, with: {metadata: {finalizers: [example.test/backup]}}}
    - {await: pod/app, at: /status/phase, is: Running}
    - {delete: pod/app}
- name: evicted
  slow: true
  why: {pod/app: Evicted}
  steps:
    - make: pod/app
      pod: {restartPolicy: Never, volumes: [{name: cache, emptyDir: {sizeLimit: 1Mi}}]}
      container:
        command: [sh, -c, "dd if=/dev/zero of=/cache/big bs=1M count=4; sleep 86400"]
        volumeMounts: [{name: cache, mountPath: /cache}]
- name: node-refuses
  why: {pod/app: NodeRejected}
  steps: [{make: pod/app, pod: {nodeName: lab}, container: {resources: {requests: {cpu: "4000"}}}}]
- name: job-fails
  why: {job/import: ContainerCrashed}
  steps:
    - {make: job/import, with: {spec: {backoffLimit: 0}}, container: {command: [sh, -c, "echo bad row 17; exit 2"]}}
- name: job-deadline
  why: {job/import: DeadlineExceeded}
  steps: [{make: job/import, with: {spec: {activeDeadlineSeconds: 1}}}]
- name: rollout
  why: {deployment/web: ImageNotPresent}
  steps:
    - {make: deployment/web, with: {spec: {progressDeadlineSeconds: 5}}, container: {imagePullPolicy: Never}}
    - {await: deployment/web, at: /status/availableReplicas, is: 1}
    - {patch: deployment/web, with: {spec: {template: {spec: {containers: [{name: main, image: "example.test/busybox:2"}]}}}}}
- name: ordered
  why: {statefulset/db: ReadinessProbeFailing}
  steps:
    - make: statefulset/db
      with: {spec: {replicas: 3}}
      container: {readinessProbe: {exec: {command: [cat, /tmp/ready]}, periodSeconds: 5}}
- name: healthy
  why: {deployment/web: null, service/web: null, job/once: null, namespace/healthy: null, node/lab: null}
  steps:
    - {make: deployment/web}
    - {make: service/web, with: {spec: {selector: {app: web}, ports: [{port: 80}]}}}
    - {make: job/once, container: {command: ["true"]}}
