# An Argo CD hook that fails the sync unless the team's routes serve. Put it beside the routes.
#
# The platform lists its account among the team's deployers:  {serviceAccount: demo/verify}
# bordure has no image of its own. Build one, for example from python:3.13-slim, with curl and `pip install` of bordure.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: verify
  namespace: demo
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: verify
  namespace: demo
data:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: own
    contexts:
      - name: own
        context: {cluster: own, user: service-account}
    clusters:
      - name: own
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: service-account
        user:
          tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
---
apiVersion: batch/v1
kind: Job
metadata:
  name: verify
  namespace: demo
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation  # Its log stays until the next sync.
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: verify
      restartPolicy: Never
      containers:
        - name: verify
          image: registry.example.org/bordure:0.1.0
          command: [bordure, verify, --team, demo, --wait, "120"]
          env:
            - {name: KUBECONFIG, value: /etc/verify/kubeconfig}
          volumeMounts:
            - {name: kubeconfig, mountPath: /etc/verify}
      volumes:
        - {name: kubeconfig, configMap: {name: verify}}
