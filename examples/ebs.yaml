# Native EBS. These are plain objects of the EBS CSI driver, which Stowage serves with this in its settings file:
#
#   drivers:
#     ebs.csi.aws.com: { native: true }
#
# Where the driver's own sidecars run, add `sidecars: {}` and run `stowage adopt`: see docs/adopt-a-driver.md.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: ebs
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
parameters:
  type: gp3
  encrypted: "true"
  tagSpecification_1: "namespace={{ .PVCNamespace }}"
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata:
  name: ebs-standard
driverName: ebs.csi.aws.com
parameters: { iops: "3000", throughput: "125" }
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata:
  name: ebs-fast
driverName: ebs.csi.aws.com
parameters: { iops: "6000", throughput: "500" }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ebs-data
spec:
  storageClassName: ebs
  volumeAttributesClassName: ebs-standard
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
