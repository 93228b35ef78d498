#!/usr/bin/env bash
# What are selective acknowledgements worth as loss grows, and what do they cost? See docs/studies.md.
# usage: [SIZE=3M] [RUNS=2] sack.sh [LOSS]...
# shellcheck disable=SC2016  # jq's variables
set -euo pipefail
# shellcheck source=../support/common.sh
source "$(dirname "$0")/../support/common.sh"
begin demo bench
require_bbr
(($# > 0)) || set -- 0% 0.1% 1% 3%

# The kernel handles an ACK in whichever thread delivers it, here the emulator's, so the sender's own CPU time would
# miss it. This takes the time of the whole lab, less that of one which sends a single byte.
# cost_of LINK HABITS
cost_of() {
  local TIMEFORMAT='%U + %S'
  # measure always runs `off` too, so this gives twice RUNS runs.
  { time measure_workload "$1" "$2" --runs "${RUNS:-2}" -p off --json result.json >/dev/null 2>&3; } 3>&2 2>&1
}
idle=$(cost_of lan size=1)
writes=$(($(numfmt --from=iec "${SIZE:-3M}") / 65536))

heading control loss SACK time retransmits timeouts ACKs 'CPU per ACK' 'CPU per MB'
for control in cubic bbr; do
  for loss; do
    for sack in on off; do
      busy=$(cost_of "rate=100Mbit,rtt=10ms,queue=1000,loss=$loss,sack=$sack,congestion=$control" "writes=$writes size=64K")
      rows --arg control "$control" --arg loss "$loss" --arg sack "$sack" '
        def typical(field): .variants | map(field) | if any(. == null) then "unknown" else median | round end;
        [.variants[].seconds.runs[]] as $runs | ((('"$busy) - ($idle"')) / ($runs | length)) as $cpu
        | [$control, $loss, $sack, ($runs | median | seconds), typical(.retransmits), typical(.timeouts),
           typical(.acks_received), "\($cpu / typical(.acks_received) * 1e6 | figure) µs",
           ($cpu / typical(.bytes_sent) * 1e6 | seconds)]' <result.json
    done
  done
done
