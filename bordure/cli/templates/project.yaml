name: bordure
description: The public edge of a Kubernetes cluster that runs Cilium
runtime:
  name: python
  options:
    virtualenv: .venv
