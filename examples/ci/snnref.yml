# Copy to .github/workflows/snnref.yml in your kernel's repository, and set the two names below.
name: snnref

on: [push, pull_request]

permissions:
  contents: read

env:
  KERNEL: my_kernel.py:lif
  SNNREF: snnref # what pip should install: a wheel, or "snnref @ git+URL@COMMIT"

jobs:
  conformance:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install "$SNNREF" pytest-benchmark pytest-xdist
      - name: Judge the kernel
        run: >
          pytest --pyargs snnref.suite --snn-backend "$KERNEL" --snn-neuron paper.lif
          -n auto --junitxml snnref.xml
      - name: Compare its speed with the baseline
        if: hashFiles('speed.json') != ''
        run: pytest test_speed.py --snn-baseline speed.json --benchmark-json benchmark.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: snnref
          path: |
            snnref.xml
            benchmark.json
            snnref-failures/
