name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      image:
        description: A Docker image with the Poplar SDK and PopTorch
        default: graphcore/pytorch:3.3.0-ubuntu-20.04
      enable:
        description: The script in that image that enables the SDK
        default: /opt/setup-bash-env.sh

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Needs no SDK: codelets run on the emulator, and the bridge on its C++ front end.
  emulator:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2 # for the leg on Python 3.8
      - run: .ci/run

  # The SDK's IPUModel and the real PopTorch. Start it from the Actions tab; see docs/sdk.md.
  sdk:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    container: ${{ inputs.image }}
    timeout-minutes: 360
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Install a compiler
        run: |
          apt-get update
          apt-get install -y --no-install-recommends g++ make
          python3 -m pip install --upgrade pip
      - name: Verify against the SDK
        env:
          ENABLE: ${{ inputs.enable }}
        run: |
          source "$ENABLE"
          make verify-sdk
