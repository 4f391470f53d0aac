name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ['v*']

permissions:
  contents: read

# Naming the shell turns on pipefail.
defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        node: ['20.20', '24']
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      # The tests install the control plane and their other programs from conda-forge with it.
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: '24'
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: sudo apt-get update && sudo apt-get install --yes buildah
      - run: npm ci
      - run: sudo env "PATH=$PATH" npm run test:image

  release:
    if: github.ref_type == 'tag'
    needs: [test, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: '24'
      - name: Check that the tag names the version in package.json
        run: |
          version="$(node -p "require('./package.json').version")"
          if [[ "$GITHUB_REF_NAME" != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but package.json has $version."
            exit 1
          fi
          echo "VERSION=$version" >>"$GITHUB_ENV"
      - name: Build the npm archive and its SBOM
        run: |
          mkdir release
          npm ci
          npm pack --pack-destination release
          npm sbom --omit=dev --package-lock-only --sbom-format=cyclonedx >"release/slicegate-$VERSION.cdx.json"
      - name: Package the chart
        run: |
          helm package deploy/chart --version "$VERSION" --app-version "$VERSION" --destination "$RUNNER_TEMP/chart"
          # Helm gives it the same name as the npm archive.
          mv "$RUNNER_TEMP"/chart/*.tgz "release/slicegate-chart-$VERSION.tgz"
      - name: Build the image
        run: |
          docker build --platform linux/amd64 --tag "slicegate:$VERSION" .
          test "$(docker run --rm --entrypoint slicegate "slicegate:$VERSION" --version)" = "$VERSION"
          docker save "slicegate:$VERSION" | gzip >"release/slicegate-image-$VERSION.tar.gz"
      - name: Attach them to a draft release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" release/* --draft --verify-tag --generate-notes
