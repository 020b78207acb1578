{{- if (include "stowage.cluster" . | fromJson).addsFinalizers }}
# functions/protection/webhook.ts has the same for `stowage dev`. A test keeps them equal.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "stowage.webhookMetadata" (list . dict "protection") | nindent 2 }}
webhooks:
  - name: protection.stowage.dev
    clientConfig:
      {{- include "stowage.clientConfig" (list . "protection") | nindent 6 }}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    namespaceSelector:
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, stowage-system] }
    rules:
      - { operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims] }
      - { operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes] }
      - { operations: [CREATE], apiGroups: [storage.k8s.io], apiVersions: [v1, v1beta1], resources: [volumeattributesclasses] }
{{- end }}
