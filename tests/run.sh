#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
# The tests in tests/integration/slow run only with --slow, which takes over half an hour.
# usage: tests/run.sh [--slow] [-DNAME=VALUE]... [ctest's arguments, such as -R Policy or -L unit]
set -euo pipefail
cd "$(dirname "$0")/.."

groups=(build test)
slow=OFF
options=(-DBUILD_TESTING=ON -DNAGLE_STATIC=ON)
arguments=()
for argument; do
  case $argument in
    --slow)
      groups+=(slow)
      slow=ON
      ;;
    -D*=*) options+=("$argument") ;;
    *) arguments+=("$argument") ;;
  esac
done

scripts/install-deps.sh "${groups[@]}"
scripts/build.sh "-DNAGLE_SLOW_TESTS=$slow" "${options[@]}"
# A test takes two slots, or one if it mostly sleeps.
exec ctest --test-dir build --output-on-failure --no-tests=error --parallel "$((2 * $(nproc)))" "${arguments[@]}"
