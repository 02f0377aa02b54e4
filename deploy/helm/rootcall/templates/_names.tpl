{{- define "rootcall.name" -}}
{{- if contains "rootcall" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-rootcall{{ end -}}
{{- end }}

{{/* Cluster-wide objects also carry the namespace, so that two releases of one name do not collide. */}}
{{- define "rootcall.clusterName" -}}
{{ include "rootcall.name" . }}-{{ .Release.Namespace }}
{{- end }}

{{- define "rootcall.selector" -}}
app.kubernetes.io/name: rootcall
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rootcall.labels" -}}
{{ include "rootcall.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list $ SUFFIX). */}}
{{- define "rootcall.metadata" -}}
{{- $root := first . -}}
name: {{ include "rootcall.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{- include "rootcall.labels" $root | nindent 2 }}
{{- end }}
