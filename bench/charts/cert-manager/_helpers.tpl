{{- define "fullname" -}}
{{ contains "cert-manager" .Release.Name | ternary .Release.Name (printf "%s-cert-manager" .Release.Name) }}
{{- end }}

{{- /* Takes the root and a component. */}}
{{- define "selector" -}}
{{- $component := index . 1 }}
{{- $name := eq $component "controller" | ternary "cert-manager" $component }}
{{- toJson (dict "app.kubernetes.io/name" $name "app.kubernetes.io/component" $component "app.kubernetes.io/instance" (first .).Release.Name) }}
{{- end }}

{{- define "labels" -}}
{{- $root := first . }}
{{- $selector := include "selector" . | fromJson }}
{{- $own := dict "app" (get $selector "app.kubernetes.io/name") "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" "Helm" }}
{{- toJson (merge $selector $own ($root.Values.global.commonLabels | default dict)) }}
{{- end }}
