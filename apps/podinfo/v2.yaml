apiVersion: apps/v1
kind: Deployment
metadata:
  name: podinfo-v2
spec:
  selector:
    matchLabels: {app: podinfo-v2}
  template:
    metadata:
      labels: {app: podinfo-v2}
    spec:
      containers:
        - name: podinfo
          image: ghcr.io/stefanprodan/podinfo:6.9.1
          env: [{name: PODINFO_UI_MESSAGE, value: v2}]
          ports: [{name: http, containerPort: 9898}]
          readinessProbe:
            httpGet: {path: /readyz, port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: podinfo-v2
spec:
  selector: {app: podinfo-v2}
  ports: [{name: http, port: 9898, targetPort: http}]
