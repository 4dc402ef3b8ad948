# bordure's own tests. bordure.yml beside it is the workflow that `bordure init` gives to users.
name: ci

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v5
        with:
          path: ~/.cache/bordure-bench
          key: bench-${{ hashFiles('bench/tools/**') }}
      - name: Allow the bench its user namespace
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo apt-get install --yes --no-install-recommends prometheus
      - run: make test

  # What the bench cannot have: upstream's images, with Cilium's own Envoy, under a real kubelet.
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      PULUMI_BACKEND_URL: file://~
      PULUMI_CONFIG_PASSPHRASE: ""
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: pulumi/actions@v7
      - name: Install
        run: |
          python -m venv .venv
          .venv/bin/python -m pip install --quiet --requirement requirements.txt
      - name: Make the cluster
        run: |
          kind create cluster --config bench/kind.yaml
          kubectl config rename-context kind-banc banc
      - name: Bring the edge up, and prove it
        run: |
          pulumi stack init banc
          pulumi up --yes --non-interactive
          pulumi up --yes --non-interactive --expect-no-changes
          .venv/bin/bordure verify --stack banc
      - if: failure()
        run: .venv/bin/bordure doctor --stack banc
      - run: pulumi destroy --yes --non-interactive
