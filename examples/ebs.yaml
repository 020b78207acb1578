# Native EBS. The settings file must list the provisioner:
#
#   drivers:
#     ebs.stowage.dev: {}
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: ebs
provisioner: ebs.stowage.dev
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
---
# csi-resizer takes every PV that names its driver, but writes a claim's status before it begins a change.
# Refusing that write keeps it off Stowage's claims, and leaves it the others.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stowage-ebs-resizer
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [persistentvolumeclaims/status]
  matchConditions:
    - name: stock-resizer
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:ebs-csi-controller-sa$')
  validations:
    - expression: >-
        oldObject.metadata.?annotations[?'volume.kubernetes.io/storage-provisioner'].orValue('') != 'ebs.stowage.dev'
      message: Stowage modifies and expands this claim's volume
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stowage-ebs-resizer
spec:
  policyName: stowage-ebs-resizer
  validationActions: [Deny]
