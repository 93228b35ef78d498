#!/usr/bin/env bash
# The model-based test at length: random programs, with and without the library.
# usage: tests/model.sh [OPERATIONS [FIRST_SEED]]      by default a million under each policy, from seed 1
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-deps.sh build test
scripts/build.sh -DBUILD_TESTING=ON library_tests
NAGLE_MODEL_OPERATIONS=${1:-1000000} NAGLE_MODEL_SEED=${2:-1} exec build/tests/library_tests --gtest_filter='Model.*'
