"""Why a running Envoy Gateway is not well, and what its Envoys count."""
