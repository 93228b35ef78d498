#!/usr/bin/env bash
# Lets an ssh upload crawl on the `lossy` link, attaches a policy, and compares the three seconds before with the second
# that ends two seconds after. Prints a Markdown table, and ends with 1 below 8 times or after a wrong checksum.
# About 15 s for each run.
# usage: attach.sh [RUNS]
# shellcheck disable=SC2016  # jq's variables
set -euo pipefail
# shellcheck source=../../examples/support/common.sh
source "$(dirname "$0")/../../examples/support/common.sh"

readonly runs=${1:-3}
if [[ ! $runs =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: ${0##*/} [RUNS]" >&2
  exit 2
fi
require_bbr
begin demo bench
make_source 64M

# Under Yama only an ancestor may attach, so the shell that starts ssh becomes `nagle attach`.
# shellcheck disable=SC2317  # called inside the lab
upload_and_attach() {
  ssh lab sha256sum <source/data &
  local pid=$!
  sleep 3
  for _ in 1 2 3; do nagle status --json - "$pid"; done >before.json
  (sleep 1 && nagle status --json after.json "$pid" >/dev/null) &
  exec nagle attach -p congestion=bbr "$pid" >/dev/null
}
export -f upload_and_attach

missed=0
heading run before 'after 1 to 2 s' speed-up target result checksum
for ((run = 1; run <= runs; run++)); do
  arrived=$(nagle lab --link "lossy,seed=$run" -- bash -o pipefail -c 'upload_and_attach | cat')
  checksum=intact
  [[ $arrived == "$(sha256sum <source/data)" ]] || checksum=WRONG
  row=$(cat before.json after.json | rows --slurp --arg run "$run" --arg checksum "$checksum" '
    map(.connections[0].bytes_sent_per_second * 8 / 1e6) | (.[:3] | add / 3) as $before | .[3] as $after
    | [$run, "\($before | figure) Mbit/s", "\($after | figure) Mbit/s", "\($after / $before | figure)×", "≥ 8×",
       met($after >= 8 * $before), $checksum]')
  echo "$row"
  [[ $row != *missed* && $checksum == intact ]] || missed=1
done
exit "$missed"
