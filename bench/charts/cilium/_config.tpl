{{- /* The keys of cilium-config that bordure reads, or whose default in the operator or the agent is not the chart's. */}}
{{- define "config" }}
{{- $gateway := .Values.gatewayAPI }}
{{- if and $gateway.enabled (not .Values.l7Proxy) }}{{ fail "gatewayAPI.enabled requires l7Proxy" }}{{ end }}
cluster-name: {{ quote .Values.cluster.name }}
cluster-id: {{ quote .Values.cluster.id }}
debug: {{ quote .Values.debug.enabled }}
identity-allocation-mode: {{ quote .Values.identityAllocationMode }}
enable-ipv4: {{ quote .Values.ipv4.enabled }}
enable-ipv6: {{ quote .Values.ipv6.enabled }}
enable-policy: {{ quote .Values.policyEnforcementMode }}
enable-hubble: {{ quote .Values.hubble.enabled }}
enable-l7-proxy: {{ quote .Values.l7Proxy }}
enable-lb-ipam: {{ quote .Values.enableLBIPAM }}
default-lb-service-ipam: {{ quote .Values.defaultLBServiceIPAM }}
ipam: {{ quote .Values.ipam.mode }}
{{- if eq .Values.ipam.mode "cluster-pool" }}
cluster-pool-ipv4-cidr: {{ join " " .Values.ipam.operator.clusterPoolIPv4PodCIDRList | quote }}
cluster-pool-ipv4-mask-size: {{ quote .Values.ipam.operator.clusterPoolIPv4MaskSize }}
{{- end }}
bpf-lb-source-range-all-types: {{ quote .Values.bpf.lbSourceRangeAllTypes }}
bpf-lb-external-clusterip: {{ quote .Values.bpf.lbExternalClusterIP }}
kube-proxy-replacement: {{ .Values.kubeProxyReplacement | default false | quote }}
{{- if semverCompare ">=1.20" .Chart.Version }}
envoy-xds-mode: {{ .Values.envoy.xdsMode | default "ads" }}
{{- if $gateway.enabled }}
bpf-lb-sock-hostns-only: "true"
{{- end }}
{{- end }}
procfs: /host/proc
write-cni-conf-when-ready: /host/etc/cni/net.d/05-cilium.conflist
operator-api-serve-addr: "127.0.0.1:9234"
external-envoy-proxy: {{ include "standaloneEnvoy" . | quote }}
envoy-keep-cap-netbindservice: {{ quote .Values.envoy.securityContext.capabilities.keepCapNetBindService }}
{{- if or $gateway.enabled .Values.envoyConfig.enabled }}
enable-envoy-config: "true"
{{- end }}
{{- if $gateway.enabled }}
enable-gateway-api: "true"
enable-gateway-api-alpn: {{ quote $gateway.enableAlpn }}
enable-gateway-api-app-protocol: {{ or $gateway.enableAlpn $gateway.enableAppProtocol | quote }}
enable-gateway-api-proxy-protocol: {{ quote $gateway.enableProxyProtocol }}
enable-gateway-api-secrets-sync: {{ quote $gateway.secretsNamespace.sync }}
gateway-api-secrets-namespace: {{ quote $gateway.secretsNamespace.name }}
gateway-api-service-externaltrafficpolicy: {{ quote $gateway.externalTrafficPolicy }}
gateway-api-xff-num-trusted-hops: {{ quote $gateway.xffNumTrustedHops }}
{{- if hasKey $gateway "useRemoteAddress" }}
gateway-api-use-remote-address: {{ quote $gateway.useRemoteAddress }}
{{- end }}
gateway-api-hostnetwork-enabled: {{ quote $gateway.hostNetwork.enabled }}
{{- $selector := list }}
{{- range $name, $value := $gateway.hostNetwork.nodes.matchLabels }}
{{- $selector = append $selector (printf "%s=%s" $name $value) }}
{{- end }}
gateway-api-hostnetwork-nodelabelselector: {{ join "," $selector | quote }}
{{- end }}
{{- if .Values.l2announcements.enabled }}
enable-l2-announcements: "true"
{{- end }}
{{- if .Values.bgpControlPlane.enabled }}
enable-bgp-control-plane: "true"
bgp-secrets-namespace: {{ quote .Values.bgpControlPlane.secretsNamespace.name }}
{{- end }}
{{- range $name := list "qps" "burst" }}
{{- with get $.Values.k8sClientRateLimit $name }}
k8s-client-{{ $name }}: {{ quote . }}
{{- end }}
{{- with get $.Values.k8sClientRateLimit.operator $name }}
operator-k8s-client-{{ $name }}: {{ quote . }}
{{- end }}
{{- end }}
{{- with .Values.extraConfig }}
{{ toYaml . }}
{{- end }}
{{- end }}
