name: team-stack
description: A team's own routes, shipped with the team's credentials alone
runtime:
  name: python
  options:
    virtualenv: ../../.venv
config:
  context:
    description: The kubeconfig context that holds the team's credentials
    default: banc
