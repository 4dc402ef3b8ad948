{{- /* These pods do nothing on the bench. They are here because installers wait for them. */}}
{{- range $component := list "webhook" "cainjector" }}
{{- $labels := include "labels" (list $ $component) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ include "fullname" $ }}-{{ $component }}, namespace: {{ $.Release.Namespace }}, labels: {{ $labels }}}
spec:
  selector: {matchLabels: {{ include "selector" (list $ $component) }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      containers:
        - {name: cert-manager-{{ $component }}, image: "quay.io/jetstack/cert-manager-{{ $component }}:{{ $.Chart.AppVersion }}"}
{{- end }}
{{- if .Values.startupapicheck.enabled }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "fullname" . }}-startupapicheck
  namespace: {{ .Release.Namespace }}
  labels: {{ include "labels" (list . "startupapicheck") }}
  annotations: {{ toJson .Values.startupapicheck.jobAnnotations }}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - {name: cert-manager-startupapicheck, image: "quay.io/jetstack/cert-manager-startupapicheck:{{ .Chart.AppVersion }}"}
{{- end }}
