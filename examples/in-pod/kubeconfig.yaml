# Leads the context `prod` to the pod's own cluster, as the pod's ServiceAccount. It holds no secret.
apiVersion: v1
kind: Config
contexts:
  - name: prod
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
