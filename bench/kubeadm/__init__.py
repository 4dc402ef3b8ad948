"""Real nodes: kubeadm, the kubelet and containerd, each node in namespaces and cgroups of its own."""
