# Has the API server refuse every new PersistentVolume, as an outage or a broken webhook would.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: refuse-volumes
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [persistentvolumes] }
  validations:
    - { expression: "false", message: PVs are refused }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: refuse-volumes
spec:
  policyName: refuse-volumes
  validationActions: [Deny]
