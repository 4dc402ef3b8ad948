name: team-stack
description: A team's own routes, shipped with the team's credentials alone
requiredPulumiVersion: ">=3.277.0"
runtime:
  name: python
  options:
    virtualenv: ../../.venv
config:
  context:
    description: The kubeconfig context that holds the team's credentials
    default: banc
