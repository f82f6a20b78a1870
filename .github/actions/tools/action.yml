name: Tools
description: Rust as Cargo.toml asks for it, micromamba for scripts/tools, and caches for both.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
        rustup default "$version"
    - uses: Swatinem/rust-cache@v2
      with:
        cache-directories: ~/.cache/karpenter-crd-operator
        key: ${{ strategy.job-index }}-${{ hashFiles('scripts/tools') }}
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
