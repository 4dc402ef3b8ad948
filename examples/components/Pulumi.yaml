name: components
description: The edge of the banc stack, built from the components with no stack config
requiredPulumiVersion: ">=3.277.0"
runtime:
  name: python
  options:
    virtualenv: ../../.venv
