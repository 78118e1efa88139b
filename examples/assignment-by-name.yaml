# One person, two roles, on clusters chosen by name.
apiVersion: rbac.open-cluster-management.io/v1alpha1
kind: MulticlusterRoleAssignment
metadata:
  name: ana
  namespace: open-cluster-management-global-set
spec:
  subject:
    kind: User
    name: ana@example.com
    apiGroup: rbac.authorization.k8s.io
  roleAssignments:
    - name: read-everywhere
      clusterRole: view
      targetNamespaces: [shop, billing]
      clusterSelection:
        type: clusterNames
        clusterNames: [east, west]
    - name: run-the-shop
      clusterRole: admin
      targetNamespaces: [shop]
      clusterSelection:
        type: clusterNames
        clusterNames: [west]
