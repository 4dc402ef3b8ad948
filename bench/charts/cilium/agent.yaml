{{- $labels := include "workloadLabels" (list . "cilium-agent" (dict "k8s-app" "cilium")) }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: cilium, namespace: {{ .Release.Namespace }}, labels: {{ include "labels" . }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cilium, labels: {{ include "labels" . }}}
rules:
  - {apiGroups: [cilium.io], resources: ["*"], verbs: ["*"]}
  - apiGroups: ["", apiextensions.k8s.io, discovery.k8s.io, networking.k8s.io]
    resources: ["*"]
    verbs: [get, list, watch]
  {{- if .Values.l2announcements.enabled }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update, list, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cilium, labels: {{ include "labels" . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cilium}
subjects: [{kind: ServiceAccount, name: cilium, namespace: {{ .Release.Namespace }}}]
---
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
      tolerations: {{ toJson .Values.tolerations }}
      serviceAccountName: cilium
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      initContainers:
        - name: mount-cgroup
          image: quay.io/cilium/cilium:v{{ .Chart.Version }}
          command: [sh, -c, cilium-mount /run/cilium/cgroupv2; /install-plugin.sh]
          securityContext: {privileged: true}
          volumeMounts:
            - {name: run, mountPath: /run/cilium, mountPropagation: Bidirectional}
            - {name: plugins, mountPath: /host/opt/cni/bin}
      containers:
        - name: cilium-agent
          image: quay.io/cilium/cilium:v{{ .Chart.Version }}
          command: [cilium-agent, --config-dir=/tmp/cilium/config-map]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /tmp/cilium/config-map}
            - {name: run, mountPath: /run/cilium}
            - {name: bpf, mountPath: /sys/fs/bpf}
            - {name: network-settings, mountPath: /host/proc/sys/net}
            - {name: kernel-settings, mountPath: /host/proc/sys/kernel}
            - {name: networks, mountPath: /host/etc/cni/net.d}
          env: {{ include "environment" . | indent 12 }}
          ports: [{name: health, containerPort: {{ .Values.healthPort }}, hostPort: {{ .Values.healthPort }}}]
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: health, path: /healthz, httpHeaders: [{name: brief, value: "true"}]}
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            {{- if .Values.securityContext.privileged }}
            privileged: true
            {{- else }}
            capabilities: {add: {{ toJson .Values.securityContext.capabilities.ciliumAgent }}, drop: [ALL]}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: cilium-config}}
        - {name: run, hostPath: {path: /run/cilium, type: DirectoryOrCreate}}
        - {name: bpf, hostPath: {path: /sys/fs/bpf}}
        - {name: network-settings, hostPath: {path: /proc/sys/net}}
        - {name: kernel-settings, hostPath: {path: /proc/sys/kernel}}
        - {name: networks, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
        - {name: plugins, hostPath: {path: /opt/cni/bin}}
