name: Full run

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  suites:
    runs-on: ubuntu-latest
    container:
      image: debian:bookworm
      options: --privileged --init # the suites make network and mount namespaces
    timeout-minutes: 150
    steps:
      - run: apt-get update && apt-get install -y ca-certificates git procps python3-venv
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the upgrade suite builds the releases from the history
      - run: chown -R root . && .ci/run --full
