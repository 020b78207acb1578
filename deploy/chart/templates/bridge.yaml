{{- $aws := include "stowage.aws" . | fromJson }}
{{- $selector := include "stowage.bridgeSelector" . | fromYaml }}
{{- $ports := .Values.bridge.ports }}
{{- if eq (int $ports.webhooks) (int $ports.metrics) }}{{ fail "bridge.ports: webhooks and metrics must differ" }}{{ end }}
{{- $issuesCertificate := eq (include "stowage.certificateSource" .) "bridge" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stowage-bridge
  namespace: {{ include "stowage.namespace" . }}
  {{- $role := ternary (dict "eks.amazonaws.com/role-arn" $aws.bridgeRole) dict (eq .Values.bridge.identity "irsa") }}
  {{- $annotations := mergeOverwrite $role (.Values.bridge.serviceAccountAnnotations | default dict) }}
  {{- include "stowage.marks" (dict "root" . "labels" $selector "annotations" $annotations) | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stowage.bridgeMetadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.bridge.replicas }}
  strategy:
    {{- if .Values.bridge.hostNetwork }}
    # Two pods cannot have the same ports of a node, and there may be no node to spare.
    rollingUpdate: { maxUnavailable: 1, maxSurge: 0 }
    {{- else }}
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
    {{- end }}
  selector:
    matchLabels:
      {{- include "stowage.bridgeSelector" . | nindent 6 }}
  template:
    metadata:
      {{- /* The settings are read once, and AWS credentials are injected as a pod is made. */}}
      {{- $checksum := print .Values.settings .Values.bridge.identity ($annotations | toJson | trimAll "{}") | sha256sum }}
      {{- $own := dict "stowage.dev/checksum" $checksum "prometheus.io/scrape" "true" "prometheus.io/port" (toString $ports.metrics) }}
      {{- $podLabels := mergeOverwrite dict (.Values.bridge.podLabels | default dict) $selector }}
      {{- $podAnnotations := mergeOverwrite $own (.Values.bridge.podAnnotations | default dict) }}
      {{- include "stowage.marks" (dict "root" . "labels" $podLabels "annotations" $podAnnotations) | nindent 6 }}
    spec:
      {{- if .Values.bridge.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      serviceAccountName: stowage-bridge
      priorityClassName: {{ .Values.bridge.priorityClassName | quote }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - {{ ternary (dict "name" .) . (kindIs "string" .) | toJson }}
        {{- end }}
      {{- end }}
      {{- range $field := list "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values.bridge $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "stowage.bridgeSelector" $ | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: bridge
          image: {{ include "stowage.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - bridge
            - --cluster={{ (include "stowage.cluster" . | fromJson).name }}
            - --config=/etc/stowage/settings/stowage.yaml
            - {{ ternary "--issue-certificate" "--tls-dir=/etc/stowage/tls" $issuesCertificate }}
            - --port={{ $ports.webhooks }}
            - --status-port={{ $ports.metrics }}
            - --host=$(POD_IP)
          env:
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: AWS_REGION, value: {{ $aws.region | quote }} }
            # Without an identity of its own it must fail, and not borrow the node's.
            - { name: AWS_EC2_METADATA_DISABLED, value: "true" }
            - { name: STOWAGE_DEPLOYMENT, value: {{ $aws.deployment | quote }} }
            - { name: STOWAGE_QUEUE_PREFIX, value: {{ $aws.queuePrefix | quote }} }
            - { name: STOWAGE_LOG_LEVEL, value: {{ .Values.bridge.logLevel }} }
            {{- with .Values.aws.endpoint }}
            - { name: AWS_ENDPOINT_URL, value: {{ quote . }} }
            {{- end }}
            {{- with .Values.bridge.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.bridge.envFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - { name: webhooks, containerPort: {{ $ports.webhooks }} }
            - { name: metrics, containerPort: {{ $ports.metrics }} }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.bridge.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/stowage/settings, readOnly: true }
            {{- if not $issuesCertificate }}
            - { name: tls, mountPath: /etc/stowage/tls, readOnly: true }
            {{- end }}
      volumes:
        - { name: settings, configMap: { name: stowage } }
        {{- if not $issuesCertificate }}
        - { name: tls, secret: { secretName: stowage-bridge-tls } }
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stowage.bridgeMetadata" . | nindent 2 }}
spec:
  selector:
    {{- include "stowage.bridgeSelector" . | nindent 4 }}
  ports:
    - { name: webhooks, port: 443, targetPort: {{ $ports.webhooks }} }
    - { name: metrics, port: 8080, targetPort: metrics }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "stowage.bridgeMetadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "stowage.bridgeSelector" . | nindent 6 }}
{{- with .Values.bridge.apiServerCidrs }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "stowage.bridgeMetadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "stowage.bridgeSelector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: {{ $ports.metrics }} }]
    - ports: [{ port: {{ $ports.webhooks }} }]
      from:
        {{- range . }}
        - ipBlock: { cidr: {{ quote . }} }
        {{- end }}
{{- end }}
