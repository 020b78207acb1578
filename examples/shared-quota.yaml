# One budget of storage and IOPS for every namespace labelled team=a, in every cluster that has this quota.
apiVersion: stowage.dev/v1alpha1
kind: SharedQuota
metadata:
  name: team-a
spec:
  namespaceSelector:
    matchLabels:
      team: a
  hard:
    requests.storage: 10Ti
    parameters.stowage.dev/iops: 60k
  pool: team-a
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a-web
  labels:
    team: a
