apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "rootcall.metadata" (list . "") | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
{{- if .Values.reads.enabled }}
{{- include "rootcall.role" (list . "read-only" "" .Values.reads.namespaces) }}
{{- end }}
