{{- if not .Values.token.secret }}
{{- $kept := dig "data" .Values.token.key "" (lookup "v1" "Secret" .Release.Namespace (include "rootcall.name" .)) }}
apiVersion: v1
kind: Secret
metadata: {{- include "rootcall.metadata" (list . "") | nindent 2 }}
data:
  {{ .Values.token.key }}: {{ $kept | default (randAlphaNum 40 | b64enc) }}
{{- end }}
