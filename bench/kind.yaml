# A kind cluster on which the banc stack is meant to run. It has not been tried: see docs/bench.md.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: banc
networking:
  # Cilium takes the place of both.
  disableDefaultCNI: true
  kubeProxyMode: none
nodes:
  - role: control-plane
    extraPortMappings:
      - {containerPort: 80, hostPort: 80, listenAddress: 127.0.0.1}
      - {containerPort: 443, hostPort: 443, listenAddress: 127.0.0.1}
