#!/usr/bin/env bash
# How often `nagle tune` is right with its default budget, as a Markdown table. Ends with 1 if a link falls below 19 in
# 20. Wrong answers go to stderr in full. It wants an idle machine, and runs the links that need little CPU side by side.
# usage: [SIDE_BY_SIDE=N] tune-accuracy.sh [RUNS] [wifi-qos|lossy|longfat|dsl|loopback]...
# shellcheck disable=SC2016  # jq's variables
set -euo pipefail
# shellcheck source=../../examples/support/common.sh
source "$(dirname "$0")/../../examples/support/common.sh"

readonly all=(wifi-qos lossy longfat dsl loopback)
runs=20
if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then
  runs=$1
  shift
fi
(($# > 0)) || set -- "${all[@]}"
require_among "${all[*]}" "$@"
require_bbr
begin demo bench

declare -rA labs_per_two_cores=([wifi-qos]=10 [lossy]=5 [longfat]=3 [dsl]=10 [loopback]=0)
declare -rA policy=([wifi-qos]=tos=none [lossy]=congestion=bbr [longfat]=off [dsl]=off [loopback]=off)
declare -rA cause=([wifi-qos]=marking [lossy]=loss [longfat]=ssh-window [dsl]=link [loopback]=cpu)

# The lab's far end has an sshd and a key for it, so from there `localhost` is a real login over loopback.
on_loopback() { nagle lab -- ssh lab "cd ${PWD@Q} && ${*@Q}"; }

# tune_once LINK RUN
tune_once() {
  # OpenSSH's marking depends on its version, so this asks for the commonest.
  local tune=(nagle tune --ssh 'ssh -o IPQoS=cs1' --json "$1-$2.json")
  if [[ $1 == loopback ]]; then
    on_loopback "${tune[@]}" localhost
  else
    nagle lab --link "$1,seed=$2" -- "${tune[@]}" lab
  fi >"$1-$2.txt" 2>&1 || echo '{}' >"$1-$2.json"
}

# The right answers for the cipher, found another way: whole transfers, timed by `nagle measure`. Those within a tenth
# of the fastest count, and null does if ssh's own choice is too close to the fastest for a change to be worthwhile.
fastest_ciphers() {
  local defaults
  defaults=$(ssh -G -F /dev/null host </dev/null 2>/dev/null | sed -n 's/^ciphers //p')
  make_source 256M
  on_loopback nagle measure -p off --runs 5 --scan "cipher=$defaults" --input source/data --json ciphers.json -- \
    ssh -c '{cipher}' localhost 'cat >/dev/null' >&2
  jq -c -L "$support" --arg own "${defaults%%,*}" 'include "table"; .variants | group_by(.scan.cipher)
    | map({name: .[0].scan.cipher, time: (map(.seconds.runs[]) | median)})
    | (map(.time) | min) as $best
    | map(if .name == $own then select(.time <= 1.15 * $best) | null else select(.time <= 1.1 * $best).name end)' ciphers.json
}

missed=0
heading link 'right answer' right 'median time' 'longest time'
for link; do
  ciphers='[null]'
  if [[ $link == loopback ]]; then ciphers=$(fastest_ciphers); fi
  width=${SIDE_BY_SIDE:-$((labs_per_two_cores[$link] * $(nproc) / 2))}
  for ((run = 1; run <= runs; run++)); do
    tune_once "$link" "$run" &
    if (($(jobs -pr | wc -l) >= width)); then wait -n || true; fi
  done
  wait

  right=0
  for ((run = 1; run <= runs; run++)); do
    if jq -e --arg policy "${policy[$link]}" --arg cause "${cause[$link]}" --argjson ciphers "$ciphers" \
      '.policy == $policy and .causes == [$cause] and (.cipher | IN($ciphers[])) and .seconds <= 60' \
      "$link-$run.json" >/dev/null; then
      right=$((right + 1))
    else
      cat "$link-$run.txt" >&2
    fi
  done
  ((right * 20 >= runs * 19)) || missed=1
  rows --slurp --arg link "$link" --arg right "$right of $runs" --argjson ciphers "$ciphers" \
    --arg answer "\`${cause[$link]}\`: \`${policy[$link]}\`" '
    map(.seconds // empty) as $times
    | [($link | code), $answer + ($ciphers | map(values | code) | if . == [] then "" else ", " + join(" or ") end), $right]
      + if $times == [] then ["", ""] else [($times | median | seconds), ($times | max | seconds)] end' < <(cat "$link"-*.json)
done
exit "$missed"
