{{- $sqlite := not .Values.database.secret }}
{{- if and $sqlite (or (gt (int .Values.server.replicas) 1) .Values.workers.replicas) }}
{{- fail "more than one pod needs PostgreSQL; set database.secret" }}
{{- end }}
{{- $arguments := ternary (list "serve" "--no-worker") (list "serve") (gt (int .Values.workers.replicas) 0) }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rootcall.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.server.replicas }}
  {{- if $sqlite }}
  strategy: {type: Recreate}
  {{- end }}
  {{- include "rootcall.pod" (list . "server" $arguments .Values.server.resources) | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "rootcall.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "rootcall.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports: [{name: http, port: 8080, targetPort: http}]
{{- if $sqlite }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "rootcall.metadata" (list . "") | nindent 2 }}
  annotations:
    # It holds the cases and the audit log, which must outlive an uninstall.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.database.volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources: {requests: {storage: {{ quote .Values.database.volume.size }}}}
{{- end }}
