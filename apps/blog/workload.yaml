apiVersion: apps/v1
kind: Deployment
metadata:
  name: blog
spec:
  selector:
    matchLabels: {app: blog}
  template:
    metadata:
      labels: {app: blog}
    spec:
      containers:
        - name: podinfo
          image: ghcr.io/stefanprodan/podinfo:6.9.1
          env: [{name: PODINFO_UI_MESSAGE, value: blog}]
          ports: [{name: http, containerPort: 9898}]
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          lifecycle:  # The pod goes on serving until the Gateway has heard that it stops.
            preStop: {sleep: {seconds: 5}}
---
apiVersion: v1
kind: Service
metadata:
  name: blog
spec:
  selector: {app: blog}
  ports: [{name: http, port: 9898, targetPort: http}]
