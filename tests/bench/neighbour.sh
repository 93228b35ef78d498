#!/usr/bin/env bash
# What an upload under `auto` and with no policy does to a plain cubic transfer on the same link, and to itself on
# links that are hard to judge, as Markdown tables. About four minutes. Ends with 1 if a target was missed.
# docs/figures.md has the method.
# usage: [RUNS=7] [RUN_SECONDS=15] [SIDE_BY_SIDE=LABS] neighbour.sh [shared|alone|ROW]...
# shellcheck disable=SC2016  # jq's variables
set -euo pipefail
# shellcheck source=../../examples/support/common.sh
source "$(dirname "$0")/../../examples/support/common.sh"

readonly runs=${RUNS:-7} length=${RUN_SECONDS:-15} width=${SIDE_BY_SIDE:-$((6 * $(nproc)))}
readonly shared=(shared-shallow shared-deep shared-policer) alone=(shallow policer bursts jitter lossy)
# 50 Mbit/s for 40 ms is 167 packets, or 250 kB. The policer's bucket holds that much, and the deep queue three times it.
declare -rA links=(
  [shallow]='rate=50Mbit,rtt=40ms,queue=20'
  [deep]='rate=50Mbit,rtt=40ms,queue=500'
  [policer]='rate=200Mbit,rtt=40ms,police=50Mbit,police_burst=256K'
  [bursts]='rate=50Mbit,rtt=40ms,queue=500,loss=1%,loss_burst=4'
  [jitter]='rate=50Mbit,rtt=40ms,queue=500,jitter=2ms'
  [lossy]=lossy
)
(($# > 0)) || set -- shared alone
require_among "shared alone ${shared[*]} ${alone[*]}" "$@"
chosen=()
for row in "${shared[@]}" "${alone[@]}"; do
  if [[ $row == shared-* ]]; then group=shared; else group=alone; fi
  if [[ " $* " == *" $row "* || " $* " == *" $group "* ]]; then chosen+=("$row"); fi
done
require_bbr
begin demo bench

# transfers ROW SECONDS [LAUNCHER]...
# Inside the lab. The neighbour is there a second earlier, which is left out of its rate.
# shellcheck disable=SC2317  # called inside the lab
transfers() {
  if [[ $1 == shared-* ]]; then
    iperf3 -c lab -p 5202 -O 1 -t "$2" --json >neighbour.json &
    sleep 1
  fi
  "${@:3}" iperf3 -c lab -t "$2" --json >own.json
  wait
}
export -f transfers

# run ROW ROUND plain|auto|bare
run() {
  local launcher=()
  case $3 in
    auto) launcher=(nagle run -p auto --) ;;
    bare) launcher=(nagle run --) ;;
  esac
  mkdir "$1.$2.$3" && cd "$1.$2.$3"
  nagle lab --link "${links[${1#shared-}]},seed=$2" --far 'exec >/dev/null; iperf3 -s -p 5202 & iperf3 -s' -- \
    timeout $((length + 60)) bash -c 'transfers "$@"' bash "$1" "$length" "${launcher[@]}" 2>errors || cat errors >&2
  # A transfer that failed has no rate, and that is an error here.
  jq -s --arg variant "$3" --argjson round "$2" --rawfile errors errors '
    map(.end.sum_received.bits_per_second / 1e6)
    | {$variant, $round, own: .[-1], neighbour: .[0], late: ($errors | contains("could not keep up"))}' ./*.json >result
}

for ((round = 1; round <= runs; round++)); do
  for row in "${chosen[@]}"; do
    for variant in $(shuf -e plain auto bare); do
      start_job "$width" run "$row" "$round" "$variant"
      sleep 0.2 # so that the labs do not all start, and leave slow start, in the same moment
    done
  done
done
await_jobs

# table_row ROW own|neighbour LEAST_FOR_AUTO LEAST_FOR_NO_POLICY
table_row() {
  cat "$1".*/result | rows --slurp --arg row "$1" --arg whose "$2" --argjson auto "$3" --argjson bare "$4" '
    def of($variant): map(select(.variant == $variant)) | sort_by(.round);
    def rates($variant): of($variant) | [map(.own), if $whose == "own" then empty else map(.neighbour) end]
      | map(median | figure | tostring) | join(", ");
    def ratio($variant; $least): [of($variant), of("plain")] | transpose | map(.[0][$whose] / .[1][$whose]) | median as $m
      | "\($m | hundredths) (\(min | hundredths) to \(max | hundredths))" | judged($m >= $least);
    [($row | code) + (if (map(select(.late)) | length) * 2 > length then " †" else "" end), rates("plain"),
     rates("auto"), ratio("auto"; $auto), rates("bare"), ratio("bare"; $bare)]'
}

{
  for row in "${chosen[@]}"; do
    if [[ $row != shared-* ]]; then continue; fi
    [[ -v has_shared ]] ||
      heading 'Mbit/s: upload, neighbour' 'no library' '`auto`' 'neighbour keeps, ≥ 0.6' 'no policy' 'neighbour keeps, ≥ 0.6'
    has_shared=yes
    table_row "$row" neighbour 0.6 0.6
  done
  for row in "${chosen[@]}"; do
    if [[ $row == shared-* ]]; then continue; fi
    [[ -v has_alone ]] ||
      { echo && heading 'Mbit/s: upload alone' 'no library' '`auto`' 'speed-up, ≥ 0.97' 'no policy' 'speed-up, ≥ 0.9'; }
    has_alone=yes
    table_row "$row" own 0.97 0.9
  done
} | tee table
if grep -q † table; then printf '\n† The emulator was late in more than half the runs.\n'; fi
! grep -q missed table
