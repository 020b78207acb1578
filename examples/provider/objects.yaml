# What the provider of `stowage dev` sends. It reads its copy, .stowage/provider/objects.yaml, at every sync.
apiVersion: v1
kind: Secret
metadata:
  name: provider-credentials
stringData:
  userKey: not-a-real-key
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: provider-standard
  labels:
    tier: standard
provisioner: dir.stowage.dev
allowVolumeExpansion: true
parameters:
  csi.storage.k8s.io/provisioner-secret-name: provider-credentials
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata:
  name: provider-fast
driverName: dir.stowage.dev
parameters:
  iops: "6000"
