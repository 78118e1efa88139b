{{- if and .Values.gateway.enabled (eq .Values.profile "full") .Values.gateway.hubAdminRole }}
# Whoever may do everything on the hub comes through the gateway with this group.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  # A binding's role cannot change, so another role needs another name.
  name: {{ printf "lanyard:hub-admins:%s" .Values.gateway.hubAdminRole | quote }}
  labels:
    {{- include "lanyard-agent.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Values.gateway.hubAdminRole | quote }}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "lanyard:hub-admins"}
{{- end }}
