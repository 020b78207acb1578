{{- $guard := .Files.Get "hold-guard.yaml" | fromYaml }}
{{- /* Volumes in the trash depend on these three objects, so they outlive the release. `stowage uninstall` removes them. */}}
{{- $kept := dict "root" . "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
apiVersion: v1
kind: Namespace
metadata:
  name: stowage-trash
  {{- include "stowage.marks" $kept | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $guard.binding.policyName }}
  {{- include "stowage.marks" $kept | nindent 2 }}
spec:
  {{- toYaml $guard.policy | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $guard.binding.policyName }}
  {{- include "stowage.marks" $kept | nindent 2 }}
spec:
  {{- toYaml $guard.binding | nindent 2 }}
