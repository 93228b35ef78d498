#!/usr/bin/env bash
# One run of one cell of matrix.sh, inside its lab. Prints the seconds that it took, or `cut` if it ran out of time.
# usage: matrix-run.sh WORK BYTES ROUNDS SECONDS [LAUNCHER]...
set -euo pipefail
# shellcheck source=../../examples/support/common.sh
source "$(dirname "$0")/../../examples/support/common.sh"
readonly work=$1 bytes=$2 rounds=$3 limit=$4 under=("${@:5}")
export LC_ALL=C.UTF-8

timed() {
  local start=${EPOCHREALTIME/./} status=0
  timeout --signal=KILL --foreground "$limit" "$@" >/dev/null || status=$?
  case $status in
    0) echo "$((${EPOCHREALTIME/./} - start))e-6" ;;
    124 | 137) echo cut ;;
    *) exit "$status" ;;
  esac
}

# tunnel REMOTE_COMMAND <INPUT
# Only ssh is under the policy, and its login is not timed. It ends with this script.
tunnel() {
  mkfifo logged-in
  "${under[@]}" ssh -o IPQoS=cs1 -o LogLevel=QUIET -L 7001:127.0.0.1:7000 lab "echo; $1" <&0 >logged-in &
  trap 'kill -KILL "$!"; wait "$!" 2>/dev/null || true' EXIT
  read -r <logged-in
  rm logged-in
}

case $work in
  ssh | rsync | borg)
    choose_transfer "$work"
    if [[ $work == ssh ]]; then exec <source/data; fi
    timed "${under[@]}" "${transfer[@]}"
    ;;
  request)
    tunnel 'sleep 600' </dev/null
    timed workload send 127.0.0.1 7001 "rounds=$rounds" writes=2 nodelay
    ;;
  echo)
    tunnel 'cat >/dev/null' </dev/zero
    sleep 0.3 # for the upload to fill the queues
    # With fewer than five, the time depends mostly on where in a round trip the first one falls.
    timed workload send 127.0.0.1 7001 "rounds=$((rounds < 100 ? 5 : rounds / 20))" size=1 nodelay
    ;;
  small-writes) timed "${under[@]}" workload send lab 7000 "writes=$((bytes / 64))" nodelay ;;
  write-write-read) timed "${under[@]}" workload send lab 7000 "rounds=$rounds" writes=2 ;;
  fixed-buffers) timed "${under[@]}" workload send lab 7000 "writes=$((bytes / 65536))" size=64K buffers=64K ;;
esac
