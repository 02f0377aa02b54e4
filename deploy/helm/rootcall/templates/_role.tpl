{{/* A role, bound in some namespaces or everywhere. Takes (list $ ROLE ACCOUNT-SUFFIX NAMESPACES). */}}
{{- define "rootcall.role" -}}
{{- $root := first . }}{{ $role := index . 1 }}{{ $account := index . 2 }}{{ $namespaces := index . 3 }}
{{- $name := printf "%s-%s" (include "rootcall.clusterName" $root) $role }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "rootcall.labels" $root | nindent 4 }}
rules: {{- index ($root.Files.Get "rules.yaml" | fromYaml) $role | toYaml | nindent 2 }}
{{- range $namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ ternary "ClusterRoleBinding" "RoleBinding" (empty .) }}
metadata:
  name: {{ $name }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "rootcall.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "rootcall.name" $root }}{{ $account }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}
{{- end }}
