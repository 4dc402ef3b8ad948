{{- $create := toString .Values.gatewayAPI.gatewayClass.create }}
{{- $isServed := .Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/GatewayClass" }}
{{- $labels := toJson (.Values.commonLabels | default dict) }}
{{- if and .Values.gatewayAPI.enabled (or (eq $create "true") (and (eq $create "auto") $isServed)) }}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: cilium, labels: {{ $labels }}}
spec: {controllerName: io.cilium/gateway-controller}
{{- if semverCompare ">=1.20" .Chart.Version }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gateway.cilium.io, labels: {{ $labels }}}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [gateway.networking.k8s.io], apiVersions: [v1], resources: [gateways], operations: [CREATE, UPDATE]}
  validations:
    - message: a listener that terminates TLS takes exactly one certificateRef
      expression: >-
        object.spec.gatewayClassName != 'cilium' || object.spec.listeners.all(listener,
        listener.?tls.?mode.orValue('') != 'Terminate' || size(listener.tls.certificateRefs) == 1)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: gateway.cilium.io, labels: {{ $labels }}}
spec: {policyName: gateway.cilium.io, validationActions: [Deny]}
{{- end }}
{{- end }}
