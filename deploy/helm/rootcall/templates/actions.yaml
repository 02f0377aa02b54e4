{{- if .Values.actions.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "rootcall.metadata" (list . "-actions") | nindent 2 }}
automountServiceAccountToken: false
---
# A pod has one account, so the second comes as a Secret, which the control plane fills in.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "rootcall.metadata" (list . "-actions") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ include "rootcall.name" . }}-actions
{{- include "rootcall.role" (list . "workload-actions" "-actions" (.Values.actions.namespaces | default .Values.reads.namespaces)) }}
{{- if .Values.actions.nodes }}
{{- include "rootcall.role" (list . "node-actions" "-actions" list) }}
{{- end }}
{{- if dig "remedy" "access_review" false .Values.config }}
{{- include "rootcall.role" (list . "access-reviews" "-actions" list) }}
{{- end }}
{{- end }}
