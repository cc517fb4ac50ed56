# Builds one abi3 wheel for each system, which serves every Python from 3.11 on, and tries it.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          args: --locked --release --out dist
          manylinux: 2_28
      - name: Run the main job, and open the stored formats
        run: |
          pip install dist/*.whl
          cp -r crates/qlambda/tests/formats "$RUNNER_TEMP"
          cd "$RUNNER_TEMP"
          qlambda train CartPole-v1 --out pole --json | grep '"solved":true'
          qlambda sweep gymnasium:CartPole-v1 --steps 2k --seeds 2 --out sweep --json | grep '"failed":0'
          qlambda resume formats/1/network --steps 1k
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist

  source:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist
