{{- /* Envoy's bootstrap on real nodes. The agent serves only this node id, and its resources name these clusters. */}}
{{- define "bootstrap" }}
{{- $sockets := "/var/run/cilium/envoy/sockets" }}
{{- $agent := `{apiType: GRPC, grpcServices: [{envoyGrpc: {clusterName: xds-grpc-cilium}}], setNodeOnFirstMessageOnly: true}` }}
{{- $isAggregated := semverCompare ">=1.20" .Chart.Version }}
node: {id: host~127.0.0.1~no-id~localdomain, cluster: ingress-cluster}
admin: {address: {pipe: {path: {{ $sockets }}/admin.sock}}}
dynamicResources:
  {{- if $isAggregated }}
  adsConfig: {{ $agent }}
  {{- end }}
  {{- range list "cdsConfig" "ldsConfig" }}
  {{ . }}: { {{- $isAggregated | ternary "ads: {}" (print "apiConfigSource: " $agent) }}, initialFetchTimeout: 30s}
  {{- end }}
staticResources:
  clusters:
    {{- range $name, $socket := dict "xds-grpc-cilium" "xds.sock" "/envoy-admin" "admin.sock" }}
    - name: {{ $name }}
      loadAssignment:
        clusterName: {{ $name }}
        endpoints: [{lbEndpoints: [{endpoint: {address: {pipe: {path: {{ $sockets }}/{{ $socket }}}}}}]}]
      {{- if eq $socket "xds.sock" }}
      typedExtensionProtocolOptions:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicitHttpConfig: {http2ProtocolOptions: {}}
      {{- end }}
    {{- end }}
  listeners:
    - {{ include "adminListener" (list "health" "127.0.0.1" 9878 "/healthz" "/ready") | fromYaml | toJson }}
    {{- if .Values.envoy.prometheus.enabled }}
    - {{ include "adminListener" (list "prometheus-metrics" "0.0.0.0" 9964 "/metrics" "/stats/prometheus") | fromYaml | toJson }}
    {{- end }}
{{- end }}

{{- /* Takes a name, an address, a port, a path, and the page of Envoy's admin interface that answers there. */}}
{{- define "adminListener" }}
name: envoy-{{ index . 0 }}-listener
address: {socketAddress: {address: {{ index . 1 }}, portValue: {{ index . 2 }}}}
filterChains:
  - filters:
      - name: envoy.filters.network.http_connection_manager
        typedConfig:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          statPrefix: envoy-{{ index . 0 }}-listener
          httpFilters:
            - name: envoy.filters.http.router
              typedConfig: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
          routeConfig:
            virtualHosts:
              - name: admin
                domains: ["*"]
                routes: [{match: {prefix: {{ index . 3 }}}, route: {cluster: /envoy-admin, prefixRewrite: {{ index . 4 }}}}]
{{- end }}
