{{- if eq .Values.certificate.source "helm" }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: stowage-bridge-tls
  namespace: {{ include "stowage.namespace" . }}
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
  annotations:
    stowage.dev/generation: {{ int64 .Values.certificate.generation | quote }}
data: {{ include "stowage.certificate" . }}
{{- else if eq .Values.certificate.source "cert-manager" }}
# A lasting authority signs a short-lived certificate, so that a renewal leaves the webhooks' caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: { name: stowage-root, namespace: {{ include "stowage.namespace" . }} }
spec: { selfSigned: {} }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: stowage-ca, namespace: {{ include "stowage.namespace" . }} }
spec:
  isCA: true
  commonName: stowage
  duration: {{ mul .Values.certificate.days 24 }}h
  privateKey: { rotationPolicy: Never }
  secretName: stowage-ca
  issuerRef: { name: stowage-root }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: { name: stowage-ca, namespace: {{ include "stowage.namespace" . }} }
spec: { ca: { secretName: stowage-ca } }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "stowage.bridgeMetadata" . | nindent 2 }}
spec:
  dnsNames: [{{ include "stowage.bridgeHost" . }}]
  secretName: stowage-bridge-tls
  issuerRef: { name: stowage-ca }
{{- end }}
