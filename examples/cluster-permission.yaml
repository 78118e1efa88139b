# A role of its own on the cluster "east", bound in each of that cluster's namespaces that has the label team=shop.
apiVersion: rbac.open-cluster-management.io/v1alpha1
kind: ClusterPermission
metadata:
  name: log-readers
  namespace: karmada-es-east
spec:
  clusterRole:
    rules:
      - apiGroups: [""]
        resources: [pods/log]
        verbs: [get]
  roleBindings:
    - namespaceSelector:
        matchLabels:
          team: shop
      roleRef:
        kind: ClusterRole
      subject:
        kind: Group
        name: support
