{{- $cluster := include "stowage.cluster" . | fromJson }}
{{- if has "quota" $cluster.controllers }}
{{- $annotations := dict }}
{{- /* Extra rules may let admission list more kinds than these. */}}
{{- if not (get .Values.rbac.extraRules "quota-admission") }}
  {{- $_ := set $annotations "stowage.dev/counted-kinds" (include "stowage.countedKinds" . | fromJsonArray | join ",") }}
{{- end }}
# functions/quota/webhook.ts has the same for `stowage dev`. A test keeps them equal.
# It has no rules: the quota function adds hooks that do, and an upgrade leaves them alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "stowage.webhookMetadata" (list . $annotations "quota") | nindent 2 }}
webhooks:
  - name: quota.stowage.dev
    clientConfig:
      {{- include "stowage.clientConfig" (list . "quota") | nindent 6 }}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 10
    namespaceSelector:
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, stowage-system, stowage-trash] }
        {{- if $cluster.builtins }}
        - { key: stowage.dev/quota, operator: In, values: ["on"] }
        {{- end }}
{{- end }}
