# Keeps a namespace and its quota on the cluster `east`. Deleting this Work deletes the quota; the namespace stays,
# because it may hold data.
apiVersion: work.karmada.io/v1alpha1
kind: Work
metadata:
  name: team-payments
  namespace: karmada-es-east
spec:
  workload:
    manifests:
      - apiVersion: v1
        kind: Namespace
        metadata:
          name: payments
      - apiVersion: v1
        kind: ResourceQuota
        metadata:
          name: limits
          namespace: payments
        spec:
          hard:
            pods: "50"
