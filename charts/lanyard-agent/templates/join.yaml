{{- $hub := .Values.hub }}
{{- if $hub.existingSecret }}
{{- if or $hub.server $hub.token $hub.caCertHash $hub.caBundle }}
{{- fail "hub.existingSecret takes the place of hub.server, hub.token, hub.caCertHash and hub.caBundle: leave those empty" }}
{{- end }}
{{- else }}
{{- if and .Release.IsInstall (not $hub.token) }}
{{- fail "hub.token is required (or hub.existingSecret): run `lanyard token create --print-helm-command` on the hub" }}
{{- end }}
{{- if not (or $hub.caCertHash $hub.caBundle) }}
{{- fail "hub.caCertHash or hub.caBundle is required: the agent sends its token only to a hub that it can verify" }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: lanyard-join
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "lanyard-agent.labels" . | nindent 4 }}
data:
  server: {{ required "hub.server is required: the hub's API server, as https://HOST:PORT" $hub.server | b64enc }}
  {{- with $hub.token }}
  token: {{ b64enc . }}
  {{- end }}
  {{- with $hub.caCertHash }}
  caCertHash: {{ b64enc . }}
  {{- end }}
  {{- with $hub.caBundle }}
  {{- $encoded := ternary (b64enc .) (nospace .) (contains "-----BEGIN" .) }}
  {{- if not (contains "-----BEGIN CERTIFICATE" (b64dec $encoded)) }}
  {{- fail "hub.caBundle must be PEM certificates, or their base64" }}
  {{- end }}
  caBundle: {{ $encoded }}
  {{- end }}
{{- end }}
