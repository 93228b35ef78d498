#!/usr/bin/env bash
# The faults that backlog, idle_timeout, family and udp_rcvbuf cure: alone, under keys that only seem to fit, and under
# the one that does. It lists RUNS runs of each, taken in turn. About four minutes.
# usage: [RUNS=3] keys.sh
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
if [[ ${1:-} != in-lab ]]; then
  # shellcheck source=../../examples/support/common.sh
  source "$here/../../examples/support/common.sh"
  begin test
  nagle lab -- "$here/keys.sh" in-lab
  exit
fi
# shellcheck source=../programs/faults.sh
source "$here/../programs/faults.sh"

# usage: row FAULT UNIT POLICY...
row() {
  local fault=$1 unit=$2 policy run
  shift 2
  local -A figures=()
  for ((run = 0; run < ${RUNS:-3}; ++run)); do
    figures[alone]+=" $("$fault" env)"
    for policy; do figures[$policy]+=" $("$fault" nagle -p "$policy" 2>>warnings)"; done
  done
  for policy in alone "$@"; do printf '%-18s %-35s %-8s%s\n' "$fault" "$policy" "$unit" "${figures[$policy]}"; done
}

row crowded_server seconds backlog=128
row stalled_download seconds keepalive=1s:1s:2,user_timeout=2s idle_timeout=2s
row slow_lookup seconds prefer=ipv4 family=ipv4
row paused_video '% lost' rcvbuf=4M udp_rcvbuf=4M
