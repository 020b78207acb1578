{{- $cluster := include "stowage.cluster" . | fromJson }}
{{- $table := .Files.Get "rbac.yaml" | fromYaml }}

{{- $known := list "bridge" "sweep" }}
{{- range $table }}{{ $known = concat $known (keys .functions) }}{{ end }}
{{- range keys (.Values.rbac.extraRules | default dict) }}
  {{- if not (has . $known) }}{{ fail (printf "rbac.extraRules: %s is not one of %s" . (sortAlpha $known | join ", ")) }}{{ end }}
{{- end }}

{{- /* Verbs by resource, by function. A controller that is off adds nothing. */}}
{{- $roles := dict "bridge" dict "sweep" dict }}
{{- /* The same for Roles, by namespace, by controller. */}}
{{- $namespaced := dict }}
{{- $secretNamespaces := include "stowage.secretNamespaces" . | fromJson }}
{{- range $name := $cluster.controllers }}
  {{- $controller := get $table . }}
  {{- $own := $controller.namespaced | default dict }}
  {{- range $key, $verbs := $controller.secrets }}
    {{- $namespaces := get $secretNamespaces $key }}
    {{- if has "*" $namespaces }}
      {{- $_ := set (get $controller.functions $name) "secrets" $verbs }}
    {{- else }}
      {{- range $namespaces }}{{ $own = merge $own (dict . (dict "secrets" $verbs)) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- $_ := set $namespaced $name $own }}
  {{- $roles = merge $roles $controller.functions }}
  {{- range $controller.watched }}{{ $_ := set $roles.bridge . (list "list" "watch") }}{{ end }}
  {{- range $controller.swept }}{{ $_ := set $roles.sweep . (list "list") }}{{ end }}
{{- end }}
{{- /* The sweep watches PVs from a past version, to find second PVs of one volume that the bridge missed. */}}
{{- if has "pv-save" $cluster.controllers }}{{ $_ := set $roles.sweep "persistentvolumes" (list "list" "watch") }}{{ end }}
{{- if has "quota" $cluster.controllers }}
  {{- range $kind := include "stowage.countedKinds" . | fromJsonArray }}
    {{- $_ := set $roles.bridge $kind (list "list" "watch") }}
    {{- range list $roles.quota (get $roles "quota-admission") }}
      {{- $_ := set . $kind (append (get . $kind | default list) "list" | uniq) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* Both record an Event on an object that they cannot read. */}}
{{- range list $roles.bridge $roles.sweep }}
  {{- $_ := set . "events" (concat (get . "events" | default list) (list "get" "create" "patch")) }}
{{- end }}

{{- range $name, $verbsByResource := $roles }}
{{- $isFunction := ne $name "bridge" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stowage-{{ $name }}
  {{- include "stowage.marks" (dict "root" $) | nindent 2 }}
rules:
  {{- if $isFunction }}
  # Its UID tells this cluster from another of the same name.
  - { apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get] }
  {{- end }}
  {{- if or (hasPrefix "quota" $name) (and (eq $name "bridge") (has "quota" $cluster.controllers)) }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [stowage-quota]
    verbs: [get{{ if eq $name "quota" }}, patch{{ end }}]
  {{- end }}
  {{- if and (eq $name "bridge") (eq (include "stowage.certificateSource" $) "bridge") }}
  # To keep the caBundle of each webhook that is on.
  {{- if has "quota" $cluster.controllers }}
  - { apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [stowage-quota], verbs: [patch] }
  {{- end }}
  {{- if $cluster.addsFinalizers }}
  - { apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [stowage-protection], verbs: [get, patch] }
  {{- end }}
  {{- end }}
  {{- include "stowage.rules" $verbsByResource | nindent 2 }}
  {{- range get $.Values.rbac.extraRules $name | default list }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stowage-{{ $name }}
  {{- include "stowage.marks" (dict "root" $) | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stowage-{{ $name }} }
subjects:
  {{- if $isFunction }}
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stowage:{{ $name }}" }
  {{- end }}
  {{- if not (and $isFunction $cluster.eks) }}
  - { kind: ServiceAccount, namespace: {{ include "stowage.namespace" $ }}, name: stowage-{{ $name }} }
  {{- end }}
{{- if $isFunction }}
---
# Comparing this Lease with the ledger shows that one of them was restored from a backup.
# RBAC cannot limit a create to one name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stowage-{{ $name }}-mark
  namespace: {{ include "stowage.namespace" $ }}
  {{- include "stowage.marks" (dict "root" $) | nindent 2 }}
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [stowage-ledger], verbs: [get{{ if has $name (list "sweep" "pv-save") }}, patch{{ end }}] }
  {{- if eq $name "sweep" }}
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stowage-{{ $name }}-mark
  namespace: {{ include "stowage.namespace" $ }}
  {{- include "stowage.marks" (dict "root" $) | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: stowage-{{ $name }}-mark }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stowage:{{ $name }}" }
  {{- if not $cluster.eks }}
  - { kind: ServiceAccount, namespace: {{ include "stowage.namespace" $ }}, name: stowage-{{ $name }} }
  {{- end }}
{{- end }}
{{- if and $isFunction (not $cluster.eks) }}
---
# For a token in the kubeconfig that Secrets Manager holds.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stowage-{{ $name }}
  namespace: {{ include "stowage.namespace" $ }}
  {{- include "stowage.marks" (dict "root" $) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
{{- end }}

{{- range $name := $cluster.controllers }}
{{- range $namespace, $verbsByResource := get $namespaced $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stowage-{{ $name }}
  namespace: {{ quote $namespace }}
  {{- include "stowage.marks" (dict "root" $) | nindent 2 }}
rules:
  {{- include "stowage.rules" $verbsByResource | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stowage-{{ $name }}
  namespace: {{ quote $namespace }}
  {{- include "stowage.marks" (dict "root" $) | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: stowage-{{ $name }} }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stowage:{{ $name }}" }
  {{- if not $cluster.eks }}
  - { kind: ServiceAccount, namespace: {{ include "stowage.namespace" $ }}, name: stowage-{{ $name }} }
  {{- end }}
{{- end }}
{{- end }}
