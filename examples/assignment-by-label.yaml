# A group, on every production cluster that exists now or joins later, until a date.
apiVersion: rbac.open-cluster-management.io/v1alpha1
kind: MulticlusterRoleAssignment
metadata:
  name: auditors
  namespace: open-cluster-management-global-set
spec:
  subject:
    kind: Group
    name: auditors
  roleAssignments:
    - name: audit
      clusterRole: view
      allNamespaces: true
      expiresAt: "2099-01-31T18:00:00Z"
      clusterSelection:
        type: labelSelector
        labelSelector:
          matchLabels:
            env: prod
