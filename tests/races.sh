#!/usr/bin/env bash
# Runs the library's concurrent tests with the library and its host under ThreadSanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-deps.sh build test
scripts/build.sh -DBUILD_TESTING=ON library_tests
cmake -S . -B build-races -G Ninja --log-level=WARNING -DNAGLE_HARNESS=OFF -DNAGLE_SANITIZE=thread \
  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG='-O1 -g1'
cmake --build build-races --parallel "$(nproc)" --target libnagle host

# A report goes to the host's stderr, which fails the test. By default the sanitizer forbids a thread after a fork, and
# sleeps for a second at an exit that leaves one running.
NAGLE_TEST_TARGET=$PWD/build-races TSAN_OPTIONS=die_after_fork=0:atexit_sleep_ms=0 \
  exec ctest --test-dir build --output-on-failure --no-tests=error --parallel "$((2 * $(nproc)))" \
  --tests-regex '^Concurrency'
