apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: blog
spec:
  parentRefs:
    - {name: shared, namespace: gateway, sectionName: blog.banc.test}
  hostnames: [blog.banc.test]
  rules:
    - backendRefs: [{name: blog, port: 9898}]
