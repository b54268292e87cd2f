name: README

on: [push, pull_request]

permissions:
  contents: read

jobs:
  commands:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install it and watch a short real exchange
        run: python3 -m venv .venv && .venv/bin/pip install . && .venv/bin/rhizoctl demo
      - name: Install it and run the tests
        run: python3 -m venv .venv && .venv/bin/pip install -e '.[test]' && .venv/bin/pytest -n 4 -m 'not slow'
