"""Explains why a cluster cannot take Cilium, and why a running Cilium does not serve a Gateway."""
