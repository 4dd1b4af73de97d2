{{/* A container that answers every request to / with one of the scripts, and stops on SIGTERM. */}}
{{- define "guestbook.server" -}}
name: server
image: {{ .Values.image }}
command: [sh, -c, 'trap exit TERM; httpd -f -p 8080 -h /srv & wait']
ports: [{name: http, containerPort: 8080}]
resources:
  requests: {cpu: 10m, memory: 8Mi}
  limits: {memory: 64Mi}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "guestbook.security" -}}
runAsNonRoot: true
runAsUser: 1000
fsGroup: 1000
seccompProfile: {type: RuntimeDefault}
{{- end }}
