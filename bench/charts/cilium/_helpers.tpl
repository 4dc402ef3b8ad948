{{- define "labels" -}}
{{ toJson (merge (dict "app.kubernetes.io/part-of" "cilium") (.Values.commonLabels | default dict)) }}
{{- end }}

{{- /* Takes the root, the workload's app.kubernetes.io/name, and the labels that select its pods. */}}
{{- define "workloadLabels" -}}
{{ toJson (merge (dict "app.kubernetes.io/name" (index . 1)) (index . 2) (include "labels" (first .) | fromJson)) }}
{{- end }}

{{- define "podAnnotations" -}}
{{- $annotations := deepCopy (.own | default dict) }}
{{- if .rollOut }}
{{- $_ := set $annotations "cilium.io/cilium-configmap-checksum" (include "config" .root | sha256sum) }}
{{- end }}
{{- toJson $annotations }}
{{- end }}

{{- define "standaloneEnvoy" -}}
{{- if not .Values.l7Proxy }}false
{{- else if kindIs "bool" .Values.envoy.enabled }}{{ .Values.envoy.enabled }}
{{- else }}{{ semverCompare ">=1.16" (.Values.upgradeCompatibility | default "1.16" | toString) }}
{{- end }}
{{- end }}

{{- define "environment" }}
- {name: K8S_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- {name: CILIUM_K8S_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
{{- $host := .Values.k8sServiceHost }}
{{- $port := .Values.k8sServicePort }}
{{- if eq $host "auto" }}
{{- $info := lookup "v1" "ConfigMap" "kube-public" "cluster-info" }}
{{- if not $info }}{{ fail "k8sServiceHost is auto, but ConfigMap kube-public/cluster-info not found" }}{{ end }}
{{- $server := (first (fromYaml $info.data.kubeconfig).clusters).cluster.server | trimPrefix "https://" | splitList ":" }}
{{- $host = first $server }}
{{- $port = last $server }}
{{- end }}
{{- with $host }}
- {name: KUBERNETES_SERVICE_HOST, value: {{ quote . }}}
{{- end }}
{{- with $port }}
- {name: KUBERNETES_SERVICE_PORT, value: {{ quote . }}}
{{- end }}
{{- end }}
