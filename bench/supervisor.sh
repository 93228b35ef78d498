#!/usr/bin/env bash
# What the supervisor of `nagle CMD` costs, each figure beside its target, as a Markdown table. It runs as an ordinary
# user, on loopback. About five minutes; it wants an idle machine. Ends with 1 if a target was missed.
# usage: [RUNS=3] supervisor.sh
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=../../examples/support/common.sh
source "$here/../../examples/support/common.sh"
if ! ulimit -n 20000; then
  echo "${0##*/}: 18,000 connections need a higher limit on open files" >&2
  exit 1
fi
begin test
cp "$here/supervisor.py" .
"${CXX:-c++}" -std=c++20 -O2 -o epoll_server "$here/../programs/epoll_server.cpp"
drop_root

heading case figure target result
"${as_user[@]}" python3 supervisor.py main "${RUNS:-3}"
