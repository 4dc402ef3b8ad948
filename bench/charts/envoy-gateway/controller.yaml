apiVersion: v1
kind: ServiceAccount
metadata: {name: envoy-gateway, namespace: {{ .Release.Namespace }}}
---
# The stand-in does not try to give the controller only the rights that it needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: envoy-gateway, labels: {{ include "labels" . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: envoy-gateway, namespace: {{ .Release.Namespace }}}]
---
{{- $own := dict "apiVersion" "gateway.envoyproxy.io/v1alpha1" "kind" "EnvoyGateway" }}
{{- $_ := set $own "proxyTopologyInjector" (dict "disabled" true) }}
{{- $sidecar := dict "shutdownManager" (dict "image" .Values.global.images.envoyGateway.image) }}
{{- $_ = set $own "provider" (dict "kubernetes" $sidecar) }}
apiVersion: v1
kind: ConfigMap
metadata: {name: envoy-gateway-config, namespace: {{ .Release.Namespace }}, labels: {{ include "labels" . }}}
data:
  envoy-gateway.yaml: {{ merge $own .Values.config.envoyGateway | toYaml | quote }}
---
apiVersion: v1
kind: Service
metadata: {name: envoy-gateway, namespace: {{ .Release.Namespace }}, labels: {{ include "labels" . }}}
spec:
  selector: {control-plane: envoy-gateway}
  ports: {{ toJson .Values.deployment.ports }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: envoy-gateway, namespace: {{ .Release.Namespace }}, labels: {{ include "labels" . }}}
spec:
  replicas: {{ .Values.deployment.replicas }}
  selector:
    matchLabels: {control-plane: envoy-gateway}
  template:
    metadata:
      labels: {control-plane: envoy-gateway}
      annotations: {{ toJson .Values.deployment.pod.annotations }}
    spec:
      serviceAccountName: envoy-gateway
      terminationGracePeriodSeconds: 10
      containers:
        - name: envoy-gateway
          args: [server, --config-path=/config/envoy-gateway.yaml]
          {{- include "container" . | nindent 10 }}
          readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 2}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: certificates, mountPath: /certs}
            - {name: cache, mountPath: /var/lib/eg/wasm}
      volumes:
        - {name: config, configMap: {name: envoy-gateway-config}}
        - {name: certificates, secret: {secretName: envoy-gateway}}
        - {name: cache, emptyDir: {}}
