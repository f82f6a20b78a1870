# A tag vX.Y.Z publishes the image and the chart to the repository's packages, and the rest as a release.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

env:
  NAME: karpenter-crd-operator

jobs:
  test:
    uses: ./.github/workflows/test.yml

  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
      - name: Check the tag against Cargo.toml
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - id: names
        env:
          IMAGE: ghcr.io/${{ github.repository }}
        run: printf 'version=%s\nimage=%s\n' "${GITHUB_REF_NAME#v}" "${IMAGE,,}" >>"$GITHUB_OUTPUT"

  # Each platform builds natively, which is much faster than emulation.
  build:
    needs: [test, names]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {os: linux, arch: amd64, runner: ubuntu-24.04}
          - {os: linux, arch: arm64, runner: ubuntu-24.04-arm}
          - {os: darwin, arch: arm64, runner: macos-15}
    env:
      TAG: ${{ needs.names.outputs.image }}:${{ needs.names.outputs.version }}-${{ matrix.arch }}
      ARCHIVE: karpenter-crd-operator-${{ needs.names.outputs.version }}-${{ matrix.os }}-${{ matrix.arch }}.tar.gz
    steps:
      - uses: actions/checkout@v5
      - if: matrix.os == 'linux'
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" -t "$TAG" .
          docker push "$TAG"
          docker build --target binary --output target/release .
      - if: matrix.os == 'darwin'
        run: rustup update stable && cargo +stable build --release --locked
      - run: tar -czf "$ARCHIVE" LICENSE -C target/release "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.os }}-${{ matrix.arch }}
          path: ${{ env.ARCHIVE }}

  publish:
    needs: [names, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/tools
      - uses: actions/download-artifact@v5
        with:
          path: dist
          pattern: binary-*
          merge-multiple: true
      - name: Join the images
        run: |
          docker login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create -t "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Publish the chart, with the image in place of the placeholder
        run: |
          sed -i "s|registry.example/$NAME|$IMAGE|" deploy/chart/values.yaml deploy/install*.yaml
          cp deploy/install*.yaml crds/crdsync.yaml dist/
          helm=$(scripts/tools helm3)/helm
          "$helm" package deploy/chart --destination dist
          "$helm" registry login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          "$helm" push "dist/$NAME-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: Publish the release
        working-directory: dist
        run: |
          sha256sum -- * >../SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./* ../SHA256SUMS
