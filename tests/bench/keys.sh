#!/usr/bin/env bash
# The faults that backlog, idle_timeout, family and udp_rcvbuf cure: alone, under a key that seems to fit, and under the
# one that does. Each cell lists RUNS runs (default 3), taken in turn.
#
# usage: tests/bench/keys.sh [RUNS]
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
export PATH=$root/build/bin:$PATH NAGLE_CONFIG=/dev/null
if [[ ! ${IN_LAB:-} ]]; then
  IN_LAB=$(mktemp -d)
  trap 'rm -rf "$IN_LAB"' EXIT
  IN_LAB=$IN_LAB nagle lab -- "$root/tests/bench/keys.sh" "$@"
  exit
fi
cd "$IN_LAB"
# shellcheck source=tests/programs/faults.sh
source "$root/tests/programs/faults.sh"

# usage: row FAULT UNIT POLICY...
row() {
  local fault=$1 unit=$2 policy run
  shift 2
  local -A figures=()
  for ((run = 0; run < runs; ++run)); do
    figures[alone]+=" $("$fault" env)"
    for policy; do figures[$policy]+=" $("$fault" nagle -p "$policy" 2>/dev/null)"; done
  done
  for policy in alone "$@"; do printf '%-18s %-32s %-8s%s\n' "$fault" "$policy" "$unit" "${figures[$policy]}"; done
}

runs=${1:-3}
row crowded_server seconds backlog=128
row stalled_download seconds keepalive=1s:1s:2,user_timeout=2s idle_timeout=2s
row slow_lookup seconds prefer=ipv4 family=ipv4
row paused_video '% lost' rcvbuf=4M udp_rcvbuf=4M
