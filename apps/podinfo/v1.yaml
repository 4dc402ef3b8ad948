apiVersion: apps/v1
kind: Deployment
metadata:
  name: podinfo-v1
spec:
  selector:
    matchLabels: {app: podinfo-v1}
  template:
    metadata:
      labels: {app: podinfo-v1}
    spec:
      containers:
        - name: podinfo
          image: ghcr.io/stefanprodan/podinfo:6.9.0
          env: [{name: PODINFO_UI_MESSAGE, value: v1}]
          ports: [{name: http, containerPort: 9898}]
          readinessProbe:
            httpGet: {path: /readyz, port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: podinfo-v1
spec:
  selector: {app: podinfo-v1}
  ports: [{name: http, port: 9898, targetPort: http}]
