{{/* The namespace is not configurable: the webhooks exempt it by name, and the commands look in it. */}}
{{- define "stowage.namespace" -}}stowage-system{{- end -}}

{{- define "stowage.labels" -}}
app.kubernetes.io/part-of: stowage
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* An object's labels and annotations. Takes a dict of `root` and its own `labels` and `annotations`, which win. */}}
{{- define "stowage.marks" -}}
{{- $values := .root.Values -}}
labels:
  {{- mergeOverwrite dict ($values.commonLabels | default dict) (.labels | default dict) (include "stowage.labels" .root | fromYaml) | toYaml | nindent 2 }}
{{- with mergeOverwrite dict ($values.commonAnnotations | default dict) (.annotations | default dict) }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "stowage.bridgeSelector" -}}
app.kubernetes.io/name: stowage-bridge
{{- end -}}

{{- define "stowage.bridgeMetadata" -}}
name: stowage-bridge
namespace: {{ include "stowage.namespace" . }}
{{ include "stowage.marks" (dict "root" . "labels" (include "stowage.bridgeSelector" . | fromYaml)) }}
{{- end -}}

{{- define "stowage.image" -}}
{{- $image := .Values.image -}}
{{- if regexMatch "://|:[^/]*$" ($image.repository | default "") -}}
  {{- fail "image.repository takes no tag or digest, which go in image.tag and image.digest, and no https://" -}}
{{- end -}}
{{- required "image.repository is required" $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end -}}

{{/* What the settings file says about this cluster, as JSON: its name, and the switches that shape the chart. */}}
{{- define "stowage.cluster" -}}
{{- $file := required "settings is required: --set-file settings=stowage.yaml" .Values.settings | default "{}" | fromYaml -}}
{{- with $file.Error }}{{ fail (printf "settings: %s" .) }}{{ end -}}
{{- $clusters := $file.clusters | default dict -}}
{{- $name := .Values.cluster | default (ternary (keys $clusters | first) "" (eq (len $clusters) 1)) -}}
{{- if and .Values.settings (not (hasKey $clusters $name)) -}}
  {{- fail (printf "cluster must be one of those in the settings: %s" (keys $clusters | sortAlpha | join ", ")) -}}
{{- end -}}
{{- $settings := omit $file "clusters" -}}
{{- range $section, $value := get $clusters $name | default dict }}{{ $_ := set $settings $section $value }}{{ end -}}
{{- $off := list "false" "off" -}}
{{- $builtins := not (has (toString $settings.builtins) $off) -}}
{{- $controllers := list -}}
{{- $concerns := $settings.concerns | default dict -}}
{{- $table := .Files.Get "rbac.yaml" | fromYaml -}}
{{- /* Each switch grants or withholds rights, so a misspelt one is an error. */ -}}
{{- range $controller, $switch := $concerns -}}
  {{- if not (hasKey $table $controller) }}{{ fail (printf "settings: concerns: %s is not one of %s" $controller (keys $table | sortAlpha | join ", ")) }}{{ end -}}
  {{- if not (has (toString $switch) (concat $off (list "true" "on"))) }}{{ fail (printf "settings: concerns.%s: expected on or off" $controller) }}{{ end -}}
{{- end -}}
{{- range $controller, $row := $table -}}
  {{- if not (has (dig $controller $row.onByDefault $concerns | toString) $off) }}{{ $controllers = append $controllers $controller }}{{ end -}}
{{- end -}}
{{- $sidecars := dict -}}
{{- $csiDrivers := list -}}
{{- range $driver, $section := $settings.drivers | default dict -}}
  {{- if get ($section | default dict) "endpoint" }}{{ $csiDrivers = append $csiDrivers $driver }}{{ end -}}
  {{- if hasKey ($section | default dict) "sidecars" }}{{ $_ := set $sidecars $driver (get ($section.sidecars | default dict) "namespace" | default "kube-system") }}{{ end -}}
{{- end -}}
{{- dict
  "name" $name
  "sidecars" $sidecars
  "csiDrivers" $csiDrivers
  "eks" (hasKey $settings "eks")
  "builtins" $builtins
  "controllers" $controllers
  "concerns" $concerns
  "addsFinalizers" (and (has "protection" $controllers) (not $builtins) (ne (get ($settings.protection | default dict) "mode") "remove-only"))
  | toJson -}}
{{- end -}}

{{/* The kinds that a quota may count beside claims and pods, as JSON. values.yaml explains the defaults. */}}
{{- define "stowage.countedKinds" -}}
{{- if hasKey .Values.quota "countedKinds" -}}
  {{- toJson .Values.quota.countedKinds -}}
{{- else -}}
  {{- $kinds := list
    "configmaps" "replicationcontrollers" "services"
    "daemonsets.apps" "deployments.apps" "replicasets.apps" "statefulsets.apps"
    "cronjobs.batch" "jobs.batch" "ingresses.networking.k8s.io" "volumesnapshots.snapshot.storage.k8s.io" -}}
  {{- if not (include "stowage.cluster" . | fromJson).builtins -}}
    {{- $kinds = concat $kinds (list "resourcequotas" "resourceclaims.resource.k8s.io") -}}
  {{- end -}}
  {{- toJson $kinds -}}
{{- end -}}
{{- end -}}

{{/* The namespaces in which Secrets are granted, as JSON, by their key under rbac.secretNamespaces. */}}
{{- define "stowage.secretNamespaces" -}}
{{- $chosen := .Values.rbac.secretNamespaces | default dict -}}
{{- dict
  "drivers" (ternary list (dig "drivers" list $chosen) (empty (include "stowage.cluster" . | fromJson).csiDrivers))
  "storageClient" (dig "storageClient" (list (include "stowage.namespace" .)) $chosen)
  | toJson -}}
{{- end -}}

{{/* Where the stack's parts are, as JSON. The names are those that serverless.yml gives. */}}
{{- define "stowage.aws" -}}
{{- $region := required "aws.region is required" .Values.aws.region | default "" -}}
{{- $account := required "aws.accountId is required" .Values.aws.accountId | default "" -}}
{{- if not (kindIs "string" $account) }}{{ $account = printf "%012d" (int64 $account) }}{{ end -}}
{{- /* As in the AWS SDK, a region that no partition claims is in the standard one. */ -}}
{{- $partitions := .Files.Get "partitions.yaml" | fromYaml -}}
{{- $partition := "aws" -}}
{{- range $name, $each := $partitions }}{{ if regexMatch $each.regionRegex $region }}{{ $partition = $name }}{{ end }}{{ end -}}
{{- $deployment := printf "stowage-%s" .Values.aws.stage -}}
{{- dict
  "region" $region
  "deployment" $deployment
  "queuePrefix" (printf "https://sqs.%s.%s/%s/%s-" $region (get $partitions $partition).dnsSuffix $account $deployment)
  "bridgeRole" (printf "arn:%s:iam::%s:role%s%s-%s-bridge" $partition $account (.Values.aws.rolePath | default "/") $deployment $region)
  | toJson -}}
{{- end -}}

{{/* A role's rules. Takes a dict of verbs by resource, which is spelled like `storageclasses.storage.k8s.io/status`. */}}
{{- define "stowage.rules" -}}
{{- $rules := list -}}
{{- range $resource, $verbs := . -}}
  {{- $path := splitList "/" $resource -}}
  {{- $words := first $path | splitList "." -}}
  {{- $rule := dict "apiGroups" (list (rest $words | join ".")) "resources" (list (prepend (rest $path) (first $words) | join "/")) "verbs" $verbs -}}
  {{- $rules = append $rules (printf "- %s" (toJson $rule)) -}}
{{- end -}}
{{- join "\n" $rules -}}
{{- end -}}
