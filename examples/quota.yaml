# A namespace with room for three claims and 10Gi. The label has Stowage enforce it beside Kubernetes' own quota.
apiVersion: v1
kind: Namespace
metadata:
  name: limited
  labels:
    stowage.dev/quota: "on"
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: storage
  namespace: limited
spec:
  hard:
    persistentvolumeclaims: "3"
    requests.storage: 10Gi
