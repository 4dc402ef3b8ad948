"""Where things are inside a bench. Every bench has a network of its own, so these never clash."""

CLIENT = "192.0.2.1"
"""Where `bench/exec` runs its commands."""
NODES = {"banc": "192.0.2.10", "banc-2": "192.0.2.11"}
"""The second exists only with the real agent."""
NODE = NODES["banc"]
ALL_NODES = {**NODES, "banc-3": "192.0.2.12"}
"""A test can make the third join."""
API_SERVER = f"https://{CLIENT}:6443"
"""The stand-in's. kubeadm's is on the first node."""
API_SERVICE = "10.96.0.1"
KUBELET_PORT = 10250
SERVICE_NETWORK = "10.96.0.0/16"
ACME_NAMESERVER = f"{CLIENT}:8053"
LOAD_BALANCER_NAMES = {"lb.banc.test": "192.0.2.200"}
POD_NETWORK = "10.244.0.0/16"
"""The stand-in's. The real agent takes its range from the chart."""
SPARE_NETWORK = "198.18.0.0/15"
"""On the LAN too, for large pools."""
