{{- $labels := include "workloadLabels" (list . "cilium-agent" (dict "k8s-app" "cilium")) }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cilium, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec:
  selector: {matchLabels: {k8s-app: cilium}}
  updateStrategy: {{ toJson .Values.updateStrategy }}
  template:
    metadata:
      labels: {{ $labels }}
      annotations: {{ include "podAnnotations" (dict "root" . "own" .Values.podAnnotations "rollOut" .Values.rollOutCiliumPods) }}
    spec:
      hostNetwork: true
      nodeSelector: {{ toJson .Values.nodeSelector }}
      containers:
        - name: cilium-agent
          image: quay.io/cilium/cilium:v{{ .Chart.Version }}
          env: {{ include "environment" . | indent 12 }}
          ports: [{name: health, containerPort: {{ .Values.healthPort }}, hostPort: {{ .Values.healthPort }}}]
          securityContext:
            {{- if .Values.securityContext.privileged }}
            privileged: true
            {{- else }}
            capabilities: {add: {{ toJson .Values.securityContext.capabilities.ciliumAgent }}, drop: [ALL]}
            {{- end }}
