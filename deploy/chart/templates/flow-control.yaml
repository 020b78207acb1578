{{- if has "quota" (include "stowage.cluster" . | fromJson).controllers }}
{{- $namespace := include "stowage.namespace" . }}
# A create keeps its seat in API Priority and Fairness while it waits for the webhook. If admission's reads shared
# that priority level, a burst of creates would take every seat and wait for reads that are queued behind it.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: stowage-admission
  {{- include "stowage.marks" (dict "root" .) | nindent 2 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 30
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: { queues: 64, handSize: 6, queueLengthLimit: 50 }
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: stowage-admission
  {{- include "stowage.marks" (dict "root" .) | nindent 2 }}
spec:
  priorityLevelConfiguration: { name: stowage-admission }
  # Ahead of Kubernetes' service-accounts (9000) and global-default (9900).
  matchingPrecedence: 1000
  distinguisherMethod: { type: ByNamespace }
  rules:
    # Admission may wait for a recount that the quota function has begun, so that function's reads belong here too.
    - subjects:
        {{- range list "quota-admission" "quota" }}
        - { kind: Group, group: { name: "stowage:{{ . }}" } }
        - { kind: ServiceAccount, serviceAccount: { namespace: {{ $namespace }}, name: stowage-{{ . }} } }
        {{- end }}
      resourceRules:
        - { verbs: [get, list], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true }
      nonResourceRules:
        - { verbs: [get], nonResourceURLs: ["*"] }
    # The bridge reads the webhook's configuration to check its caller.
    - subjects:
        - { kind: ServiceAccount, serviceAccount: { namespace: {{ $namespace }}, name: stowage-bridge } }
      resourceRules:
        - verbs: [get]
          apiGroups: [admissionregistration.k8s.io]
          resources: [validatingwebhookconfigurations]
          clusterScope: true
{{- end }}
