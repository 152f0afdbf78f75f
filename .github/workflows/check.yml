name: check

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  flake:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      # It also lets the build users open /dev/kvm, which the VM tests need.
      - uses: cachix/install-nix-action@v31
        with:
          enable_kvm: true
      - run: nix flake check --keep-going --max-jobs 2 --print-build-logs
