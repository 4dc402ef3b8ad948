apiVersion: v1
kind: ConfigMap
metadata: {name: cilium-config, namespace: {{ .Release.Namespace }}, labels: {{ toJson (.Values.commonLabels | default dict) }}}
data: {{ include "config" . | indent 2 }}
---
apiVersion: v1
kind: Namespace
metadata: {name: {{ .Values.gatewayAPI.secretsNamespace.name }}, labels: {{ include "labels" . }}}
