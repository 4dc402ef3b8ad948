{{- if eq (include "standaloneEnvoy" .) "true" }}
{{- $labels := include "workloadLabels" (list . "cilium-envoy" (dict "k8s-app" "cilium-envoy" "name" "cilium-envoy")) }}
{{- $envoy := .Values.envoy }}
apiVersion: v1
kind: ConfigMap
metadata: {name: cilium-envoy-config, namespace: {{ .Release.Namespace }}, labels: {{ toJson (.Values.commonLabels | default dict) }}}
data:
  bootstrap-config.json: {{ include "bootstrap" . | fromYaml | toJson | quote }}
---
apiVersion: v1
kind: Service
metadata: {name: cilium-envoy, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec:
  clusterIP: None
  selector: {k8s-app: cilium-envoy}
  ports: [{name: envoy-metrics, port: 9964}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cilium-envoy, namespace: {{ .Release.Namespace }}, labels: {{ $labels }}}
spec:
  selector: {matchLabels: {k8s-app: cilium-envoy}}
  updateStrategy: {{ toJson $envoy.updateStrategy }}
  template:
    metadata:
      labels: {{ $labels }}
      {{- $annotations := deepCopy ($envoy.podAnnotations | default dict) }}
      {{- if $envoy.rollOutPods }}
      {{- /* Upstream hashes Envoy's own ConfigMap, not cilium-config. These are its main inputs. */}}
      {{- $inputs := pick $envoy "connectTimeoutSeconds" "idleTimeoutDurationSeconds" "prometheus" "xdsMode" }}
      {{- $checksum := list $inputs .Values.commonLabels | toJson | sha256sum }}
      {{- $_ := set $annotations "cilium.io/cilium-envoy-configmap-checksum" $checksum }}
      {{- end }}
      annotations: {{ toJson $annotations }}
    spec:
      hostNetwork: true
      tolerations: {{ toJson $envoy.tolerations }}
      terminationGracePeriodSeconds: {{ $envoy.terminationGracePeriodSeconds }}
      nodeSelector: {{ toJson $envoy.nodeSelector }}
      containers:
        - name: cilium-envoy
          image: quay.io/cilium/cilium-envoy:{{ $envoy.image.tag }}
          command: [/usr/bin/cilium-envoy-starter]
          args:
            {{- if $envoy.securityContext.capabilities.keepCapNetBindService }}
            - --keep-cap-net-bind-service
            {{- end }}
            - --
            - -c /var/run/cilium/envoy/bootstrap-config.json
            - --base-id {{ int $envoy.baseID }}
            - --log-level {{ $envoy.log.defaultLevel | default "info" }}
            {{- range $envoy.extraArgs }}
            - {{ . }}
            {{- end }}
          env: {{ include "environment" . | indent 12 }}
          ports: [{name: envoy-metrics, containerPort: 9964, hostPort: 9964}]
          readinessProbe: {httpGet: {host: 127.0.0.1, port: 9878, path: /healthz}, periodSeconds: 2, timeoutSeconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /var/run/cilium/envoy/bootstrap-config.json, subPath: bootstrap-config.json}
            - {name: sockets, mountPath: /var/run/cilium/envoy/sockets}
          securityContext:
            {{- if $envoy.securityContext.privileged }}
            privileged: true
            {{- else }}
            capabilities: {add: {{ toJson $envoy.securityContext.capabilities.envoy }}, drop: [ALL]}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: cilium-envoy-config}}
        - {name: sockets, hostPath: {path: /run/cilium/envoy/sockets, type: DirectoryOrCreate}}
{{- end }}
