# The route of ../team-stack, for `kubectl apply -f route.yaml` with the team's credentials.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: preview
  namespace: demo
spec:
  parentRefs:
    - {name: shared, namespace: gateway, sectionName: podinfo.banc.test}  # A listener is named after its host.
  hostnames: [podinfo.banc.test]
  rules:
    - matches:
        - path: {type: PathPrefix, value: /preview}
      filters:
        - type: URLRewrite
          urlRewrite:
            path: {type: ReplacePrefixMatch, replacePrefixMatch: /}
      backendRefs:
        - {name: podinfo-v2, port: 9898}
