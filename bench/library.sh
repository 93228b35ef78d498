#!/usr/bin/env bash
# The library's speed and memory, each beside its target, as a Markdown table.
# About four minutes; it wants an idle machine with two cores. Ends with 1 if a target was missed.
# usage: library.sh [batching|sizes|calls|round-trip|left-alone|start|scale|deadline]...
set -euo pipefail
cd "$(dirname "$0")/../.."
scripts/install-deps.sh build test bench
scripts/build.sh -DBUILD_TESTING=ON library_bench
exec build/tests/library_bench "$@"
