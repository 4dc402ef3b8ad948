"""The objects that a stack makes for Envoy Gateway. The plan calls these modules, and they use its records."""
