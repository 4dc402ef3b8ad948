{{- define "labels" -}}
{{ merge (dict "control-plane" "envoy-gateway") .Values.commonLabels | toJson }}
{{- end }}

{{- define "container" -}}
image: {{ .Values.global.images.envoyGateway.image }}
env:
  - {name: ENVOY_GATEWAY_NAMESPACE, value: {{ .Release.Namespace }}}
  - {name: KUBERNETES_CLUSTER_DOMAIN, value: {{ .Values.kubernetesClusterDomain }}}
{{- end }}
