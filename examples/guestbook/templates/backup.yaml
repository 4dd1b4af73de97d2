apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}-backup
spec:
  schedule: {{ quote .Values.backupSchedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          securityContext: {{- include "guestbook.security" . | nindent 12 }}
          containers:
            - name: backup
              image: {{ .Values.image }}
              command: [wget, -qO-, "http://{{ .Release.Name }}-database:8080/?backup"]
