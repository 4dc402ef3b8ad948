"""Turns the config into Kubernetes objects, Helm values and steps. Nothing here depends on a cluster."""
