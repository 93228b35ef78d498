#!/usr/bin/env bash
# Runs clang-format, clang-tidy, shellcheck, flake8 and mypy on all code, or on the FILEs named from the project's root.
# usage: scripts/lint.sh [FILE]...
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-deps.sh build test lint

files=("$@")
((${#files[@]} > 0)) || mapfile -t files < <(find .ci bench core examples harness packaging preload scripts tests -type f)
code=()
shell=()
python=()
typed=()
for file in "${files[@]}"; do
  if [[ $file == *.[ch]pp ]]; then
    code+=("$file")
  elif [[ $file == *.py ]] || head -n1 "$file" | grep -qaE '^#!.*\bpython'; then
    if grep -qxF "$file" scripts/unlinted.txt; then continue; fi
    python+=("$file")
    if [[ $file != tests/* ]]; then typed+=("$file"); fi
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
if ((${#python[@]} > 0)); then flake8 --max-line-length 120 "${python[@]}" || failed+=(flake8); fi
if ((${#typed[@]} > 0)); then
  # A new file may import an older one, whose own faults are not reported.
  mypy --strict --follow-imports=silent --scripts-are-modules --cache-dir build-lint/mypy "${typed[@]}" || failed+=(mypy)
fi
if ((${#code[@]} > 0)); then
  clang-format --dry-run --Werror "${code[@]}" || failed+=(clang-format)
  tidy "${code[@]}" || failed+=(clang-tidy)
fi
if ((${#failed[@]} > 0)); then
  echo "lint failed: ${failed[*]}" >&2
  exit 1
fi
echo "lint: ${#code[@]} C++ files and $((${#shell[@]} + ${#python[@]})) scripts are clean"
