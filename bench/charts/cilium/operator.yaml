{{- $selector := dict "io.cilium/app" "operator" "name" "cilium-operator" }}
{{- $labels := include "workloadLabels" (list . "cilium-operator" $selector) }}
{{- $operator := .Values.operator }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: cilium-operator, namespace: {{ .Release.Namespace }}, labels: {{ include "labels" . }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cilium-operator, labels: {{ include "labels" . }}}
rules:
  - apiGroups: ["", cilium.io, apiextensions.k8s.io, coordination.k8s.io, discovery.k8s.io]
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [gateway.networking.k8s.io, multicluster.x-k8s.io, networking.k8s.io, apps]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: ["*/status", gatewayclasses]
    verbs: [update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cilium-operator, labels: {{ include "labels" . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cilium-operator}
subjects: [{kind: ServiceAccount, name: cilium-operator, namespace: {{ .Release.Namespace }}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cilium-operator, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec:
  replicas: {{ $operator.replicas }}
  selector: {matchLabels: {{ toJson $selector }}}
  {{- $unavailable := eq (int $operator.replicas) 1 | ternary "100%" $operator.updateStrategy.rollingUpdate.maxUnavailable }}
  strategy: {rollingUpdate: {maxSurge: 25%, maxUnavailable: {{ $unavailable }}}}
  template:
    metadata:
      labels: {{ $labels }}
      annotations: {{ include "podAnnotations" (dict "root" . "own" $operator.podAnnotations "rollOut" $operator.rollOutPods) }}
    spec:
      hostNetwork: true
      tolerations: {{ toJson $operator.tolerations }}
      serviceAccountName: cilium-operator
      containers:
        - name: cilium-operator
          image: quay.io/cilium/operator-{{ .Values.eni.enabled | ternary "aws" "generic" }}:v{{ .Chart.Version }}
          command: [cilium-operator-generic]
          args: {{ concat (list "--config-dir=/tmp/cilium/config-map") ($operator.extraArgs | default list) | toJson }}
          env: {{ include "environment" . | indent 12 }}
          ports: [{name: health, containerPort: 9234, hostPort: 9234}]
          readinessProbe: {httpGet: {host: 127.0.0.1, port: health, path: /healthz}, periodSeconds: 2, timeoutSeconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: [{name: cilium-config-path, mountPath: /tmp/cilium/config-map}]
      volumes: [{name: cilium-config-path, configMap: {name: cilium-config}}]
