{{- $name := include "fullname" . }}
{{- $labels := include "labels" (list . "controller") }}
{{- /* The webhook and the CA injector share this account. */}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}-controller-challenges, labels: {{ $labels }}}
rules:
  - {apiGroups: [cert-manager.io, acme.cert-manager.io], resources: ["*"], verbs: ["*"]}
  - {apiGroups: [""], resources: [secrets, events, pods, services], verbs: ["*"]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [admissionregistration.k8s.io], resources: ["*"], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: ["*"]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [get, list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}-controller-challenges, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-controller-challenges}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}]
{{- with .Values.config }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, namespace: {{ $.Release.Namespace }}, labels: {{ $labels }}}
data:
  {{- $header := dict "apiVersion" "controller.config.cert-manager.io/v1alpha1" "kind" "ControllerConfiguration" }}
  config.yaml: {{ merge (deepCopy .) $header | toYaml | quote }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec:
  selector: {matchLabels: {{ include "selector" (list . "controller") }}}
  template:
    metadata: {labels: {{ $labels }}, annotations: {{ toJson (.Values.podAnnotations | default dict) }}}
    spec:
      serviceAccountName: {{ $name }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: cert-manager-controller
          image: quay.io/jetstack/cert-manager-controller:{{ .Chart.AppVersion }}
          args:
            {{- if .Values.config }}
            - --config=/var/cert-manager/config/config.yaml
            {{- end }}
            - --cluster-resource-namespace={{ .Values.clusterResourceNamespace | default "$(POD_NAMESPACE)" }}
            {{- if .Values.enableCertificateOwnerRef }}
            - --enable-certificate-owner-ref=true
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: [{name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
          ports: [{name: http-metrics, containerPort: 9402}]
      {{- if .Values.config }}
          volumeMounts: [{name: config, mountPath: /var/cert-manager/config}]
      volumes: [{name: config, configMap: {name: {{ $name }}}}]
      {{- end }}
