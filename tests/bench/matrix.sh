#!/usr/bin/env bash
# `auto` beside no library and the best fixed policy, for each link and kind of work, as a Markdown table.
# It wants an idle machine. Ends with 1 if a cell missed. docs/figures.md has the method.
# usage: [RUNS=3] matrix.sh [LINK]... [WORK]...
# shellcheck disable=SC2016  # jq's variables
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=../../examples/support/common.sh
source "$here/../../examples/support/common.sh"

readonly all_links=(lan dsl wifi wifi-qos lossy longfat loopback)
readonly all_work=(ssh rsync borg request echo small-writes write-write-read fixed-buffers)
# A transfer is half a second or so of the link at its best; an exchange has rounds for about as long.
declare -rA kibibytes=([lan]=24576 [dsl]=1024 [wifi]=1536 [wifi-qos]=1024 [lossy]=4096 [longfat]=12288 [loopback]=65536)
declare -rA rounds=([lan]=400 [dsl]=20 [wifi]=50 [wifi-qos]=50 [lossy]=12 [longfat]=6 [loopback]=6000)

require_among "${all_links[*]} ${all_work[*]}" "$@"
links=()
work=()
for word; do
  if [[ " ${all_links[*]} " == *" $word "* ]]; then links+=("$word"); else work+=("$word"); fi
done
((${#links[@]} > 0)) || links=("${all_links[@]}")
((${#work[@]} > 0)) || work=("${all_work[@]}")
begin demo bench
require_bbr

# run POLICY SEED SECONDS
# Each run has a new lab, so that one which is cut short leaves nothing in the queues. Adds a line to ./runs.
run() {
  local command=("$here/matrix-run.sh" "$kind" "$bytes" "${rounds[$link]}" "$1" "$3") lab=(--link "$link,seed=$2") time
  if [[ $link == loopback ]]; then
    lab=()
    command=(ssh -n lab "cd ${PWD@Q} && exec ${command[*]@Q} 2>errors")
  fi
  case $kind in
    ssh | rsync | borg) next-transfer.sh "$kind" ;;
    *) lab+=(--far 'workload serve 0.0.0.0 7000 >/dev/null') ;;
  esac
  if ! time=$(nagle lab "${lab[@]}" -- "${command[@]}" 2>>errors); then
    echo "$kind on $link failed under $1:" >&2
    cat errors >&2
    exit 1
  fi
  if [[ $time == cut ]]; then
    rm -rf received
    echo "{\"policy\": \"$1\", \"seconds\": $3, \"cut\": true}" >>runs
  else
    echo "{\"policy\": \"$1\", \"seconds\": $time}" >>runs
  fi
  if grep -q 'could not keep up' errors; then echo '{"late": true}' >>runs; fi
  : >errors
}

query() { jq -rs -L "$support" -L "$here" "include \"matrix\"; $1" runs; }

# rerun SEED
rerun() {
  local policy
  for policy in $(query contenders | shuf); do run "$policy" "$1" 60; done
}

cell() {
  local policy round bytes=$((kibibytes[$link] * 1024)) fixed=(lossy bulk interactive coalesce=cork) runs=${RUNS:-3}
  case $kind in
    rsync) make_source $((bytes > 4194304 ? 4194304 : bytes)) 4K ;;
    borg) make_source $((bytes > 16777216 ? 16777216 : bytes)) ;;
    ssh) make_source "$bytes" ;;
    fixed-buffers)
      # No other program here sets a buffer's size, so only this one is changed by these keys.
      fixed=('sndbuf=auto,rcvbuf=auto' 'lossy,sndbuf=auto,rcvbuf=auto' "${fixed[@]}")
      if [[ $link == loopback ]]; then bytes=$((bytes * 8)); fi # with no cipher to slow it
      ;;
    small-writes) bytes=$((bytes > 16777216 ? 16777216 : bytes)) ;;
  esac
  : >runs
  run auto 1 60
  run none 1 "$(query patience_without_library)"
  for policy in "${fixed[@]}"; do run "$policy" 1 "$(query patience)"; done
  for ((round = 2; round <= runs; round++)); do rerun "$round"; done
  if [[ $(query verdict) != met ]]; then
    for ((round = runs + 1; round <= 5 * runs; round++)); do rerun "$round"; done
  fi
  if [[ -d received ]]; then next-transfer.sh "$kind"; fi
  rm -rf received
  query "result(\"$link\"; \"$kind\")"
}

heading link work 'no library' 'best fixed policy' 'its time' auto 'auto / best' 'auto / no library' result
for link in "${links[@]}"; do
  for kind in "${work[@]}"; do cell; done
done | tee table
printf '\n%d of %d cells missed. † The emulator was late in more than half the runs.\n' \
  "$(grep -c missed table || true)" "$(wc -l <table)"
! grep -q missed table
