#!/usr/bin/env bash
# Runs the library's and the command's integration tests with the library and `nagle` built under UBSan.
# usage: tests/ubsan.sh [--build-only] [ctest's arguments, such as -R Options]
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-deps.sh build test
scripts/build.sh -DBUILD_TESTING=ON -DNAGLE_STATIC=ON library_tests command_tests static_hold_connection ubsan_report

# tests/ubsan/report.cpp stands in for the sanitizer's runtime, so both link as they do in a release. Only the check of
# dynamic types needs the real one.
flags='-Og -fsanitize=undefined,float-cast-overflow -fno-sanitize=vptr -fno-sanitize-recover=all'
report="-fno-sanitize=all -Wl,--whole-archive,$PWD/build/tests/libubsan_report.a,--no-whole-archive"
cmake -S . -B build-ubsan -G Ninja --log-level=WARNING -DBUILD_TESTING=OFF -DNAGLE_STATIC=ON -DCMAKE_BUILD_TYPE=Debug \
  -DCMAKE_CXX_FLAGS_DEBUG="$flags" -DCMAKE_{EXE,SHARED}_LINKER_FLAGS_DEBUG="$report"
cmake --build build-ubsan --parallel "$(nproc)"
[[ ${1-} != --build-only ]] || exit 0

# The tests and their host programs are those of the plain build. Some hosts change user.
ln -sfn ../build/tests build-ubsan/tests
log=build/tests/ubsan.log
install -m 666 /dev/null "$log"
status=0
NAGLE_TEST_BUILD=$PWD/build-ubsan ctest --test-dir build --output-on-failure --no-tests=error \
  --parallel "$((2 * $(nproc)))" --label-regex '^(library|command)$' "$@" || status=$?
if [[ -s $log ]]; then
  sort "$log" | uniq -c >&2
  status=1
fi
exit "$status"
