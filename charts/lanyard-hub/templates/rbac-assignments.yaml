# What the shim needs to turn role assignments into ClusterPermissions.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lanyard-hub-shim-assignments
rules:
  - apiGroups: [rbac.open-cluster-management.io]
    resources: [multiclusterroleassignments]
    verbs: [get, list, watch, patch]
  - apiGroups: [rbac.open-cluster-management.io]
    resources: [clusterpermissions]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [rbac.open-cluster-management.io]
    resources: [multiclusterroleassignments/status, clusterpermissions/status]
    verbs: [patch]
  - apiGroups: [cluster.karmada.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lanyard-hub-shim-assignments
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lanyard-hub-shim-assignments}
subjects:
  - {kind: ServiceAccount, name: lanyard-hub-shim, namespace: {{ quote .Release.Namespace }}}
