{{/* A Deployment's selector and pod. Takes (list $ COMPONENT ARGUMENTS RESOURCES). */}}
{{- define "rootcall.pod" -}}
{{- $component := index . 1 }}{{ $arguments := index . 2 }}{{ $resources := index . 3 }}
{{- with first . -}}
{{- $name := include "rootcall.name" . -}}
selector:
  matchLabels:
    {{- include "rootcall.selector" . | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
template:
  metadata:
    labels:
      {{- include "rootcall.labels" . | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
      {{- with .Values.podLabels }}{{ toYaml . | nindent 6 }}{{ end }}
    annotations:
      # The configuration is read at the start, so a change must replace the pods.
      checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
      {{- with .Values.podAnnotations }}{{ toYaml . | nindent 6 }}{{ end }}
  spec:
    serviceAccountName: {{ $name }}
    automountServiceAccountToken: {{ .Values.reads.enabled }}
    # A Service named rootcall would otherwise set variables that begin with ROOTCALL_.
    enableServiceLinks: false
    securityContext:
      runAsNonRoot: true
      runAsUser: 10001
      runAsGroup: 10001
      fsGroup: 10001
      seccompProfile: {type: RuntimeDefault}
    {{- with .Values.image.pullSecrets }}
    imagePullSecrets:
      {{- range . }}
      - name: {{ quote . }}
      {{- end }}
    {{- end }}
    nodeSelector: {{ toJson .Values.nodeSelector }}
    tolerations: {{ toJson .Values.tolerations }}
    affinity: {{ toJson .Values.affinity }}
    containers:
      - name: rootcall
        image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args: {{ concat $arguments (list "--host" "0.0.0.0" "--port" "8080") | toJson }}
        ports: [{name: http, containerPort: 8080}]
        env:
          - {name: ROOTCALL_CONFIG, value: /etc/rootcall/rootcall.yaml}
          - name: ROOTCALL_TOKEN
            valueFrom:
              secretKeyRef: {name: {{ .Values.token.secret | default $name | quote }}, key: {{ quote .Values.token.key }}}
          {{- if .Values.database.secret }}
          - name: ROOTCALL_DATABASE_URL
            valueFrom:
              secretKeyRef: {name: {{ quote .Values.database.secret }}, key: {{ quote .Values.database.key }}}
          {{- end }}
        {{- with .Values.envSecret }}
        envFrom: [{secretRef: {name: {{ quote . }}}}]
        {{- end }}
        # Five minutes, for a migration of a large store.
        startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
        livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10, failureThreshold: 6}
        readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 10}
        resources: {{ toJson $resources }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: config, mountPath: /etc/rootcall, readOnly: true}
          - {name: home, mountPath: /var/lib/rootcall}
          - {name: tmp, mountPath: /tmp}
          {{- if .Values.actions.enabled }}
          - {name: actions, mountPath: /var/run/rootcall-actions, readOnly: true}
          {{- end }}
          {{- with .Values.volumeMounts }}{{ toYaml . | nindent 10 }}{{ end }}
    volumes:
      - {name: config, configMap: {name: {{ $name }}}}
      {{- if .Values.database.secret }}
      - {name: home, emptyDir: {}}
      {{- else }}
      - {name: home, persistentVolumeClaim: {claimName: {{ $name }}}}
      {{- end }}
      - {name: tmp, emptyDir: {}}
      {{- if .Values.actions.enabled }}
      - {name: actions, secret: {secretName: {{ $name }}-actions}}
      {{- end }}
      {{- with .Values.volumes }}{{ toYaml . | nindent 6 }}{{ end }}
{{- end }}
{{- end }}
