{{- if or .Values.crds.enabled .Values.installCRDs }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $definition := $.Files.Get $path | fromYaml }}
{{- $labels := omit (include "labels" (list $ "controller") | fromJson) "app.kubernetes.io/component" }}
{{- $_ := set $definition.metadata "labels" $labels }}
{{- if or $.Values.crds.keep $.Values.installCRDs }}
{{- $_ := set $definition.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
