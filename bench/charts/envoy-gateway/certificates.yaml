# The controller and its Envoys need certificates before either can start.
{{- $hook := `{"helm.sh/hook": "pre-install, pre-upgrade", "helm.sh/hook-weight": "-1"}` }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: certgen, namespace: {{ .Release.Namespace }}, annotations: {{ $hook }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: certgen, namespace: {{ .Release.Namespace }}, annotations: {{ $hook }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: certgen, namespace: {{ .Release.Namespace }}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: certgen
  namespace: {{ .Release.Namespace }}
  annotations: {helm.sh/hook: "pre-install, pre-upgrade", helm.sh/hook-delete-policy: "before-hook-creation, hook-succeeded"}
spec:
  template:
    spec:
      serviceAccountName: certgen
      restartPolicy: Never
      containers:
        - name: certgen
          args: [certgen, --disable-topology-injector]
          {{- include "container" . | nindent 10 }}
