#!/usr/bin/env bash
# Fetches a current OpenSSH from conda-forge into build-openssh/, so that the slow tests of `nagle tune` meet two
# versions. Without micromamba it fetches nothing, and those tests skip.
set -euo pipefail
prefix=$(cd "$(dirname "$0")/.." && pwd)/build-openssh

# The programs have their prefix compiled in, so a copy that was moved is fetched again.
[[ $(cat "$prefix/complete" 2>/dev/null) != "$prefix" ]] || exit 0
if ! command -v micromamba >/dev/null; then
  echo "There is no micromamba to fetch a current OpenSSH with, so the slow tests that need one will skip." >&2
  exit 0
fi

echo "Fetching a current OpenSSH into $prefix" >&2
rm -rf "$prefix"
micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge 'openssh>=10.1' </dev/null >&2
echo "$prefix" >"$prefix/complete"
