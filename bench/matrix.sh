#!/usr/bin/env bash
# `auto` beside no library for each link and kind of work, and uploads with no policy beside `auto`, as Markdown tables.
# About ten minutes; it wants an idle machine. Each cell's times go to stderr. Ends with 1 if a cell missed.
# docs/figures.md has the method.
# usage: matrix.sh [LINK]... [WORK]...
#
#   RUNS=3                     rounds for every cell
#   OTHER_BUILD=DIR            also compares `auto` with that build's
#   POLICIES='bulk lossy ...'  also compares `auto` with the fastest of these
#   SIDE_BY_SIDE=N             cells at a time, in place of each link's own number
# shellcheck disable=SC2016  # jq's variables
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=../../examples/support/common.sh
source "$here/../../examples/support/common.sh"

readonly all_links=(lan dsl wifi wifi-qos lossy longfat loopback)
readonly all_work=(borg rsync ssh request echo small-writes write-write-read fixed-buffers)
# A transfer is half a second or so of the link at its best; an exchange has rounds for about as long.
declare -rA kibibytes=([lan]=24576 [dsl]=1024 [wifi]=1536 [wifi-qos]=1024 [lossy]=4096 [longfat]=12288 [loopback]=65536)
declare -rA rounds=([lan]=400 [dsl]=20 [wifi]=50 [wifi-qos]=50 [lossy]=12 [longfat]=6 [loopback]=6000)
# On the slow links a cell mostly waits, so several can run at once. With more than these, logins wait for a core.
declare -rA cells_at_once=([lan]=1 [dsl]=2 [wifi]=2 [wifi-qos]=2 [lossy]=3 [longfat]=2 [loopback]=1)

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

# run plain|bare|other|POLICY ROUND
# Each run has a new lab, so that one which is cut short leaves nothing in the queues. Adds a line to ./runs.
run() {
  local launcher=(nagle run --config /dev/null) limit=20 lab=(--link "$link,seed=$2") time late=false
  case $1 in
    plain) launcher=() limit=$plain_limit ;;
    bare) launcher+=(--) ;;
    other) launcher=("$OTHER_BUILD/bin/nagle" "${launcher[@]:1}" -p auto --) ;;
    *) launcher+=(-p "$1" --) ;;
  esac
  local command=("$here/matrix-run.sh" "$kind" "$bytes" "${rounds[$link]}" "$limit" "${launcher[@]}")
  if [[ $link == loopback ]]; then
    lab=()
    command=(ssh -n lab "cd ${PWD@Q} && exec ${command[*]@Q} 2>errors")
  fi
  case $kind in
    ssh | rsync | borg) next-transfer.sh "$kind" ;;
    *) lab+=(--far 'workload serve 0.0.0.0 7000 >/dev/null') ;;
  esac
  : >errors
  if ! time=$(nagle lab "${lab[@]}" -- "${command[@]}" 2>>errors); then
    echo "$kind on $link failed under $1:" >&2
    cat errors >&2
    exit 1
  fi
  if grep -q 'could not keep up' errors; then late=true; fi
  if [[ $time == cut ]]; then
    rm -rf received
    time="$limit, \"cut\": true"
  fi
  echo "{\"link\": \"$link\", \"work\": \"$kind\", \"variant\": \"$1\", \"late\": $late, \"seconds\": $time}" >>runs
}

query() { jq -rs -L "$support" -L "$here" "include \"matrix\"; $1" "${@:2}"; }

cell() {
  local variants variant round bytes=$((kibibytes[$link] * 1024)) plain_limit=5
  read -ra variants <<<"plain auto ${OTHER_BUILD:+other} ${POLICIES:-}"
  mkdir "$link.$kind" && cd "$link.$kind"
  case $kind in
    rsync) make_source $((bytes > 4194304 ? 4194304 : bytes)) 4K ;;
    borg) make_source $((bytes > 16777216 ? 16777216 : bytes)) ;;
    ssh) make_source "$bytes" ;;
    fixed-buffers) if [[ $link == loopback ]]; then bytes=$((bytes * 8)); fi ;; # with no cipher to slow it
    small-writes) bytes=$((bytes > 16777216 ? 16777216 : bytes)) ;;
    write-write-read) plain_limit=3 ;;
  esac
  if [[ -d source ]]; then variants+=(bare) plain_limit=8; fi
  for ((round = 1; round <= ${RUNS:-3}; round++)); do
    for variant in $(shuf -e "${variants[@]}"); do run "$variant" "$round"; done
  done
  if [[ -d received ]]; then next-transfer.sh "$kind"; fi
  rm -rf source received
  query times runs >&2
}

results=()
for link in "${links[@]}"; do
  started=$SECONDS
  for kind in "${work[@]}"; do
    start_job "${SIDE_BY_SIDE:-${cells_at_once[$link]}}" cell
    results+=("$link.$kind/runs")
  done
  await_jobs
  echo "$link took $((SECONDS - started)) s" >&2
done
query tables "${results[@]}" | tee table
echo '? Some rounds met the target and some did not. † The emulator was late in more than half the runs.'
! grep -q missed table
