name: bordure
description: The public edge of a Kubernetes cluster that runs Cilium
requiredPulumiVersion: ">=3.277.0"
runtime:
  name: python
  options:
    virtualenv: .venv
