#!/usr/bin/env bash
# Runs clang-format, shellcheck and clang-tidy on all code, or on the FILEs named from the project's root.
# usage: scripts/lint.sh [FILE]...
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-deps.sh build test lint

files=("$@")
((${#files[@]} > 0)) || mapfile -t files < <(find .ci examples harness packaging preload scripts tests -type f)
code=()
shell=()
for file in "${files[@]}"; do
  if [[ $file == *.[ch]pp ]]; then
    code+=("$file")
  elif [[ $file == *.sh ]] || head -n1 "$file" | grep -qaE '^(#!.*\b(ba)?sh\b|# shellcheck)'; then
    shell+=("$file")
  fi
done

# A compilation database of its own: clang cannot read gcc's precompiled headers, and clang-tidy would check a file
# once for each target that compiles it.
prepare_tidy() {
  cmake -S . -B build-lint --log-level=WARNING -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DCMAKE_UNITY_BUILD=OFF >/dev/null
  mkdir -p build-lint/once
  jq 'unique_by(.file)' build-lint/compile_commands.json >build-lint/once/compile_commands.json
}

# Most of clang-tidy's time goes on walking library headers. Delayed parsing leaves out the templates that nobody uses.
tidy() {
  printf '%s\n' "$@" | { grep '\.cpp$' || true; } |
    xargs --no-run-if-empty --delimiter='\n' --max-procs="$(nproc)" --max-args=1 \
      clang-tidy --quiet -p build-lint/once --extra-arg=-w --extra-arg=-fdelayed-template-parsing 2>&1 |
    { grep -vE '^[0-9]+ warnings? generated' || true; }
}

failed=()
if ((${#shell[@]} > 0)); then shellcheck --external-sources --source-path=SCRIPTDIR "${shell[@]}" || failed+=(shellcheck); fi
if ((${#code[@]} > 0)); then
  clang-format --dry-run --Werror "${code[@]}" || failed+=(clang-format)
  prepare_tidy
  tidy "${code[@]}" || failed+=(clang-tidy)
fi
if ((${#failed[@]} > 0)); then
  echo "lint failed: ${failed[*]}" >&2
  exit 1
fi
echo "lint: ${#code[@]} C++ files and ${#shell[@]} scripts are clean"
