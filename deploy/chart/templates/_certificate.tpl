{{- define "stowage.bridgeHost" -}}stowage-bridge.{{ include "stowage.namespace" . }}.svc{{- end -}}

{{/*
Who issues the certificate. Only a Helm that can see the cluster can keep one that it has issued, so without that, as
under Argo CD and `helm template`, `auto` leaves it to the bridge.
*/}}
{{- define "stowage.certificateSource" -}}
{{- if ne .Values.certificate.source "auto" -}}
  {{- .Values.certificate.source -}}
{{- else if and (lookup "v1" "Namespace" "" "kube-system") (not (lookup "v1" "Secret" (include "stowage.namespace" .) "stowage-bridge-issued")) -}}
  helm
{{- else -}}
  bridge
{{- end -}}
{{- end -}}

{{/*
The data of the Secret, as JSON, where Helm issues the certificate. It is kept until its generation changes.
The next one's ca.crt still holds this one's authority, since pods serve the old certificate for a minute more.
*/}}
{{- define "stowage.certificate" -}}
{{- /* Every template must see the same certificate, so it is kept in .Release, which they share. */ -}}
{{- if not (hasKey .Release "certificate") -}}
  {{- $live := lookup "v1" "Secret" (include "stowage.namespace" .) "stowage-bridge-tls" -}}
  {{- $data := $live.data | default dict -}}
  {{- if ne (dig "metadata" "annotations" "stowage.dev/generation" "" $live) (int64 .Values.certificate.generation | toString) -}}
    {{- $days := int .Values.certificate.days -}}
    {{- $host := include "stowage.bridgeHost" . -}}
    {{- $ca := genCA (printf "stowage-%s" (randAlphaNum 8)) $days -}}
    {{- $issued := genSignedCert $host nil (list $host) $days $ca -}}
    {{- $previous := get $data "ca.crt" | b64dec | regexFind "-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n?" -}}
    {{- $data = dict "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) "ca.crt" (print $ca.Cert $previous | b64enc) -}}
  {{- end -}}
  {{- $_ := set .Release "certificate" $data -}}
{{- end -}}
{{- toJson .Release.certificate -}}
{{- end -}}

{{/* A webhook configuration's metadata. Takes the root, its annotations and the webhook's name. */}}
{{- define "stowage.webhookMetadata" -}}
{{- $annotations := index . 1 -}}
{{- $root := first . -}}
name: stowage-{{ last . }}
{{- if eq $root.Values.certificate.source "cert-manager" }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/stowage-ca" (include "stowage.namespace" $root)) }}
{{- end }}
{{ include "stowage.marks" (dict "root" $root "annotations" $annotations) }}
{{- end -}}

{{/* How the API server reaches a webhook. Takes the root and the webhook's name. */}}
{{- define "stowage.clientConfig" -}}
{{- $root := first . -}}
service: { namespace: {{ include "stowage.namespace" $root }}, name: stowage-bridge, port: 443, path: /{{ last . }} }
{{- if eq (include "stowage.certificateSource" $root) "helm" }}
caBundle: {{ get (include "stowage.certificate" $root | fromJson) "ca.crt" }}
{{- else if eq $root.Values.certificate.source "secret" }}
caBundle: {{ required "certificate.caBundle is required with certificate.source=secret" $root.Values.certificate.caBundle | b64enc }}
{{- end }}
{{- end -}}
