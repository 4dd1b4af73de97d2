apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-scripts
data:
  database: |
    #!/bin/sh
    case $QUERY_STRING in
      add=*) echo "${QUERY_STRING#add=}" >>/data/entries ;;
      backup) cp /data/entries "/data/backup-$(date +%F)" ;;
    esac
    printf 'Content-Type: text/plain\r\n\r\n'
    cat /data/entries
  web: |
    #!/bin/sh
    if entries=$(wget -qO- "http://$DATABASE/?$QUERY_STRING"); then
      printf 'Content-Type: text/plain\r\n\r\n%s\n%s\n' "$TITLE" "$entries"
    else
      printf 'Status: 503 Service Unavailable\r\n\r\n'
    fi
