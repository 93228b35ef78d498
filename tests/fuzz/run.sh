#!/usr/bin/env bash
# Fuzzes the policy parsers under ASan and UBSan. The corpus and any failing input stay in build-fuzz/.
# usage: tests/fuzz/run.sh [SECONDS]   (default: 600)
set -euo pipefail
cd "$(dirname "$0")/../.."

scripts/install-deps.sh fuzz
mkdir -p build-fuzz/corpus
clang++ -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Icore \
  tests/fuzz/policy_fuzzer.cpp core/policy/{address,arena,glob,match,parse,resolve,settings,values}.cpp core/sys/text.cpp \
  -o build-fuzz/policy_fuzzer

# Every word that the parsers know is a literal in their source.
grep -ohE '"[A-Za-z0-9_/]{2,16}"' core/policy/*.[ch]pp | sort -u >build-fuzz/words
exec build-fuzz/policy_fuzzer -max_total_time="${1:-600}" -max_len=1024 -timeout=10 -dict=build-fuzz/words \
  -artifact_prefix=build-fuzz/ -print_final_stats=1 build-fuzz/corpus tests/fuzz/seeds
