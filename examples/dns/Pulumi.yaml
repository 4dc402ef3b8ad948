name: dns
description: An edge that makes its own DNS records, with a wildcard certificate by DNS-01
requiredPulumiVersion: ">=3.277.0"
runtime:
  name: python
  options:
    virtualenv: ../../.venv
