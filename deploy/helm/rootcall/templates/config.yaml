{{- $cluster := dict }}
{{- if .Values.reads.enabled }}
{{- $cluster = dict "in_cluster" true "namespaces" .Values.reads.namespaces }}
{{- end }}
{{- if .Values.actions.enabled }}
{{- if not .Values.reads.enabled }}{{ fail "actions.enabled needs reads.enabled" }}{{ end }}
{{- $_ := set $cluster "actions" (dict "kubeconfig" "/etc/rootcall/actions.kubeconfig") }}
{{- end }}
{{- $config := deepCopy .Values.config }}
{{- if $cluster }}
{{- $config = mergeOverwrite (dict "packs" (dict "kubernetes" $cluster)) $config }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "rootcall.metadata" (list . "") | nindent 2 }}
data:
  rootcall.yaml: | {{- toYaml $config | nindent 4 }}
  {{- if .Values.actions.enabled }}
  actions.kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: actions
    contexts: [{name: actions, context: {cluster: own, user: actions}}]
    clusters:
      - name: own
        cluster: {server: "https://kubernetes.default.svc", certificate-authority: /var/run/rootcall-actions/ca.crt}
    users: [{name: actions, user: {tokenFile: /var/run/rootcall-actions/token}}]
  {{- end }}
