#!/usr/bin/env bash
# Runs clang-format, shellcheck and clang-tidy on all code, or on the FILEs named from the project's root.
# usage: scripts/lint.sh [FILE]...
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-deps.sh build test lint

files=("$@")
((${#files[@]} > 0)) || mapfile -t files < <(find .ci core examples harness packaging preload scripts tests -type f)
code=()
shell=()
for file in "${files[@]}"; do
  if [[ $file == *.[ch]pp ]]; then
    code+=("$file")
  elif [[ $file == *.sh ]] || head -n1 "$file" | grep -qaE '^(#!.*\b(ba)?sh\b|# shellcheck)'; then
    shell+=("$file")
  fi
done

# A compilation database of its own, since clang cannot read gcc's precompiled headers, and a unity build hides files.
tidy() {
  local file sources=()
  for file; do if [[ $file == *.cpp ]]; then sources+=("$file"); fi; done
  cmake -S . -B build-lint --log-level=WARNING -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DCMAKE_UNITY_BUILD=OFF \
    -DNAGLE_SLOW_TESTS=ON >/dev/null &&
    scripts/tidy.py build-lint "${sources[@]}"
}

failed=()
if ((${#shell[@]} > 0)); then shellcheck --external-sources --source-path=SCRIPTDIR "${shell[@]}" || failed+=(shellcheck); fi
if ((${#code[@]} > 0)); then
  clang-format --dry-run --Werror "${code[@]}" || failed+=(clang-format)
  tidy "${code[@]}" || failed+=(clang-tidy)
fi
if ((${#failed[@]} > 0)); then
  echo "lint failed: ${failed[*]}" >&2
  exit 1
fi
echo "lint: ${#code[@]} C++ files and ${#shell[@]} scripts are clean"
