apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-web
spec:
  selector: {app: {{ .Release.Name }}-web}
  ports: [{port: 80, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-web
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: {{ .Release.Name }}-web}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-web}
    spec:
      securityContext: {{- include "guestbook.security" . | nindent 8 }}
      containers:
        - {{- include "guestbook.server" . | nindent 10 }}
          env:
            - {name: TITLE, value: {{ quote .Values.title }}}
            - {name: DATABASE, value: "{{ .Release.Name }}-database:8080"}
          readinessProbe: {tcpSocket: {port: http}, periodSeconds: 1}
          lifecycle:
            # Requests under way finish, and nodes stop sending new ones.
            preStop: {sleep: {seconds: 3}}
          volumeMounts: [{name: scripts, mountPath: /srv/cgi-bin}]
      volumes:
        - name: scripts
          configMap:
            name: {{ .Release.Name }}-scripts
            items: [{key: web, path: index.cgi, mode: 0555}]
