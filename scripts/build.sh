#!/usr/bin/env bash
# Configures and builds into ./build.
# usage: scripts/build.sh [-DNAME=VALUE]... [TARGET]...
set -euo pipefail
cd "$(dirname "$0")/.."

options=()
targets=()
for argument; do
  if [[ $argument == -* ]]; then options+=("$argument"); else targets+=(--target "$argument"); fi
done

if [[ ! -f build/CMakeCache.txt ]]; then
  # A first build needs only the `build` packages; tests/run.sh turns the tests on.
  options=(-DBUILD_TESTING=OFF "${options[@]}")
  if command -v ninja >/dev/null; then options+=(-G Ninja); fi
fi
cmake -S . -B build --log-level=WARNING "${options[@]}" >&2
cmake --build build --parallel "$(nproc)" "${targets[@]}" >&2
