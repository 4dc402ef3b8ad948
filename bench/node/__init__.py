"""The stand-in for a node: scheduler, kubelet and Cilium's agent. It acts on API objects alone."""
