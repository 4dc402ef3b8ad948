"""Envoy Gateway: how it routes, and the policies by which it protects and limits."""
