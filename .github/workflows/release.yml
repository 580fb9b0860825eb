name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: cargo package --locked --workspace
      - run: .ci/package git

  binaries:
    strategy:
      matrix:
        # Each is built where it can run. A binary needs the glibc that it was linked with, so Linux uses an older one.
        include:
          - target: x86_64-unknown-linux-gnu
            os: ubuntu-24.04
            image: rust:1.95.0-bookworm
          - target: aarch64-unknown-linux-gnu
            os: ubuntu-24.04-arm
            image: rust:1.95.0-bookworm
          - target: x86_64-apple-darwin
            os: macos-15-intel
          - target: aarch64-apple-darwin
            os: macos-15
          - target: x86_64-pc-windows-msvc
            os: windows-2025
    runs-on: ${{ matrix.os }}
    container:
      # With no image, the job runs on the runner itself.
      image: ${{ matrix.image || '' }}
      options: --init
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
      FOLDER: mcpool-${{ github.ref_name }}-${{ matrix.target }}
      # Windows does not come with the Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: Build
        run: |
          cargo build --locked --release --target "$TARGET" --bin mcpool
          program=mcpool
          if [[ $RUNNER_OS == Windows ]]; then program=mcpool.exe; fi
          mkdir "$FOLDER"
          cp "target/$TARGET/release/$program" README.md CHANGELOG.md LICENSE-* "$FOLDER"
          cp -R docs "$FOLDER"
      - name: Check that the version is the tag's
        run: test "$("$FOLDER/mcpool" --version)" = "mcpool ${GITHUB_REF_NAME#v}"
      - name: Run the demo
        run: '"$FOLDER/mcpool" demo'
      - name: Pack
        run: |
          if [[ $RUNNER_OS == Windows ]]; then
            7z a "archive/$FOLDER.zip" "$FOLDER"
          else
            mkdir archive
            tar -czf "archive/$FOLDER.tar.gz" "$FOLDER"
          fi
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: archive/
          if-no-files-found: error

  # Only this job can write, and it runs none of the project's code or its dependencies'.
  release:
    needs: [packages, binaries]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum mcpool-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes mcpool-* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
