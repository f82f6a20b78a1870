name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/tools
      - run: scripts/tools lint >>"$GITHUB_PATH"
      - run: cargo fmt --all --check
      - run: cargo clippy --locked --workspace --all-targets -- -D warnings
      - run: git grep -lE '^#!.*sh$' -- ':!*.md' ':!*.rs' | xargs shellcheck
      - run: actionlint && actionlint examples/github/*.yaml
      - run: scripts/tools deny >>"$GITHUB_PATH"
      - run: cargo deny --locked check licenses bans sources
      - run: scripts/generate --check

  # The tests beside these controllers need upstream's releases, which are not in this repository.
  lint-go:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: tests/karpenter/controllers/1.14.1/go.mod
          cache-dependency-path: tests/karpenter/controllers/*/go.sum
      - run: scripts/test-karpenter --lint

  test:
    name: Kubernetes ${{ matrix.kubernetes }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [1.25.3, 1.30.3, 1.34.3]
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/tools
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends docker-registry lua5.1 prometheus
      # Upstream's releases are not in this repository, so the tests that need them are listed as skipped.
      - run: scripts/test
        env:
          KUBERNETES_VERSION: ${{ matrix.kubernetes }}

  pod:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      IMAGE: localhost/karpenter-crd-operator:test
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/tools
      - run: docker build -t "$IMAGE" .
      - run: kind create cluster --kubeconfig "$RUNNER_TEMP/kubeconfig" --wait 2m
      - run: kind load docker-image "$IMAGE"
      - run: scripts/test-pod "$RUNNER_TEMP/kubeconfig" "$IMAGE"
