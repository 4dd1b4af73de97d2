apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-database
spec:
  clusterIP: None
  selector: {app: {{ .Release.Name }}-database}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-database
spec:
  serviceName: {{ .Release.Name }}-database
  selector:
    matchLabels: {app: {{ .Release.Name }}-database}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-database}
    spec:
      securityContext: {{- include "guestbook.security" . | nindent 8 }}
      initContainers:
        - name: create
          image: {{ .Values.image }}
          command: [touch, /data/entries]
          volumeMounts: [{name: data, mountPath: /data}]
      containers:
        - {{- include "guestbook.server" . | nindent 10 }}
          readinessProbe: {httpGet: {port: http}, periodSeconds: 2}
          volumeMounts:
            - {name: scripts, mountPath: /srv/cgi-bin}
            - {name: data, mountPath: /data}
      volumes:
        - name: scripts
          configMap:
            name: {{ .Release.Name }}-scripts
            items: [{key: database, path: index.cgi, mode: 0555}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Values.storage }}}
