{{- $webhook := printf "%s-webhook" (include "fullname" .) }}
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
      serviceAccountName: {{ include "fullname" $ }}
      tolerations: {{ toJson (get $.Values $component).tolerations }}
      containers:
        - name: cert-manager-{{ $component }}
          image: quay.io/jetstack/cert-manager-{{ $component }}:{{ $.Chart.AppVersion }}
          {{- if eq $component "webhook" }}
          args:
            - --secure-port={{ $.Values.webhook.securePort }}
            - --dynamic-serving-ca-secret-namespace={{ $.Release.Namespace }}
            - --dynamic-serving-ca-secret-name={{ $webhook }}-ca
            - --dynamic-serving-dns-names={{ $webhook }}.{{ $.Release.Namespace }}.svc
          ports: [{name: https, containerPort: {{ $.Values.webhook.securePort }}}, {name: healthcheck, containerPort: 6080}]
          readinessProbe: {httpGet: {port: healthcheck, path: /healthz}, periodSeconds: 1}
          {{- end }}
{{- end }}
{{- $labels := include "labels" (list . "webhook") }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $webhook }}, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec:
  selector: {{ include "selector" (list . "webhook") }}
  ports: [{name: https, port: 443, targetPort: https}]
{{- range $kind, $path := dict "Mutating" "/mutate" "Validating" "/validate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: {{ $webhook }}
  labels: {{ $labels }}
  annotations: {cert-manager.io/inject-ca-from-secret: {{ $.Release.Namespace }}/{{ $webhook }}-ca}
webhooks:
  - name: webhook.cert-manager.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
    clientConfig: {service: {name: {{ $webhook }}, namespace: {{ $.Release.Namespace }}, path: {{ $path }}}}
    rules:
      {{- if eq $kind "Mutating" }}
      - {apiGroups: [cert-manager.io], apiVersions: [v1], operations: [CREATE], resources: [certificaterequests]}
      {{- else }}
      - {apiGroups: [cert-manager.io, acme.cert-manager.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: ["*/*"]}
      {{- end }}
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
      serviceAccountName: {{ include "fullname" . }}
      tolerations: {{ toJson .Values.startupapicheck.tolerations }}
      containers:
        - name: cert-manager-startupapicheck
          image: quay.io/jetstack/cert-manager-startupapicheck:{{ .Chart.AppVersion }}
          env: [{name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
{{- end }}
