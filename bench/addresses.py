"""Where things are inside a bench. Every bench has a network of its own, so these never clash."""

NODE_NAME = "banc"
NODE = "192.0.2.10"
API_SERVER = f"https://{NODE}:6443"
KUBELET_PORT = 10250
POD_NETWORK = "10.244.0.0/16"
SERVICE_NETWORK = "10.96.0.0/16"
ACME_NAMESERVER = "127.0.0.1:8053"
LOAD_BALANCER_NAMES = {"lb.banc.test": "192.0.2.200"}
