{{- $workers := .Values.workers }}
{{- $scaled := gt (int $workers.maxReplicas) (int $workers.replicas) }}
{{- if and $scaled (not $workers.replicas) }}{{ fail "workers.maxReplicas needs workers.replicas of 1 or more" }}{{ end }}
{{- if $workers.replicas }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rootcall.metadata" (list . "-worker") | nindent 2 }}
spec:
  {{- if not $scaled }}
  replicas: {{ $workers.replicas }}
  {{- end }}
  {{- include "rootcall.pod" (list . "worker" (list "worker") $workers.resources) | nindent 2 }}
{{- end }}
{{- if $scaled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "rootcall.metadata" (list . "-worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "rootcall.name" . }}-worker}
  minReplicas: {{ $workers.replicas }}
  maxReplicas: {{ $workers.maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $workers.targetCPU }}}}
{{- end }}
