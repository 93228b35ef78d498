#!/usr/bin/env bash
# The speed-ups that the project claims and the accuracy of the lab, each beside its target, as a Markdown table.
# About six minutes; it wants an idle machine. Ends with 1 if a target was missed.
# usage: [RUNS=3] results.sh [marking|neutral|loss|buffers|stall|chatty|lab]...
# shellcheck disable=SC2016  # jq's variables
set -euo pipefail
# shellcheck source=../../examples/support/common.sh
source "$(dirname "$0")/../../examples/support/common.sh"
readonly all=(marking neutral loss buffers stall chatty lab) runs=${RUNS:-3} no_gain='"none expected"'
(($# > 0)) || set -- "${all[@]}"
require_among "${all[*]}" "$@"
begin demo bench

# report CASE TARGET...
# A row for each policy in the JSON on stdin. A TARGET is the least speed-up, or a remark in its place.
report() {
  rows --arg case "$1" --argjson targets "[$(IFS=, && echo "${*:2}")]" '
    .variants as [$off] | [.variants[1:], $targets] | transpose[] as [$variant, $target] | $variant
    | [$case, (.policy | code), ($off.seconds.median | seconds), (.seconds.median | seconds),
       (speedup | sub(", [a-z]+$"; ""))]
      + if $target | type == "number" then ["≥ \($target)×", met(.speedup.ratio >= $target)] else [$target, "reported"] end'
}

measure_marking() {
  make_source 3M
  choose_transfer ssh
  # With no policy in its environment, the library is as bare as LD_PRELOAD=libnagle.so.
  nagle lab --link wifi-qos -- nagle measure --runs "$runs" -p bulk -p nagle=on --scan 'proxy=none,nc %h %p' \
    --input source/data --prepare 'next-transfer.sh ssh' --json result.json -- \
    sh -c '[ "$NAGLE_POLICY" != bulk ] || unset NAGLE_POLICY; exec "$@"' sh \
    ssh -o 'ProxyCommand={proxy}' "${transfer[@]:1}" >/dev/null
  next-transfer.sh ssh
  jq '.variants |= .[:3] | .variants[1].policy = "LD_PRELOAD alone"' result.json | report 'ssh, 3 MiB, `wifi-qos`' 5 "$no_gain"
  rows '.variants | map(.seconds.median) as [$_, $bare, $_, $nc]
    | ["the same, against `ProxyCommand nc`", "`LD_PRELOAD alone`", ($nc | seconds), ($bare | seconds),
       "\($nc / $bare | figure)×", "≥ 0.95×", met($nc / $bare >= 0.95)]' <result.json
}

measure_neutral() {
  make_source 3M
  measure_transfer ssh wifi-qos,bulk_share=100% --runs "$runs" -p nagle=on --json - |
    report 'ssh, 3 MiB, `wifi-qos` without `bulk_share`' "$no_gain"
}

# lossy_transfer TOOL MEBIBYTES
lossy_transfer() {
  mkdir "$1" && cd "$1"
  make_source "$2M"
  measure_transfer "$1" lossy --runs "${RUNS:-2}" -p lossy --json - | report "$1, $2 MiB, \`lossy\`" 8 >rows
}

# Side by side, each in its own lab: they spend nearly all their time waiting for cubic.
measure_loss() {
  require_bbr
  local jobs=() job
  lossy_transfer ssh 20 &
  jobs+=($!)
  lossy_transfer rsync 20 &
  jobs+=($!)
  lossy_transfer borg 28 &
  jobs+=($!)
  for job in "${jobs[@]}"; do wait "$job"; done
  cat {ssh,rsync,borg}/rows
}

# iperf3 stops its clock while data is still in the send buffer, so this compares the rates that its server saw.
# iperf3 cannot check its data, so a second row has `workload`, which does, fix the same buffers.
measure_buffers() {
  local policy=sndbuf=auto,rcvbuf=auto
  local servers="exec >/dev/null 2>&1; iperf3 -s -p 5201 & nagle run -p $policy -- iperf3 -s -p 5202"
  nagle lab --link longfat --far "$servers" -- \
    nagle measure --runs "$runs" -p "$policy" -- sh -c '
      port=5202; [ "$NAGLE_POLICY" != off ] || port=5201
      iperf3 -c lab -p $port -w 64k -t 7 --json >>$port.json' >/dev/null 2> >(grep -v 'the bytes differ' >&2)
  rows -n --arg policy "$policy" --slurpfile off 5201.json --slurpfile on 5202.json '
    def rate: map(.end.sum_received.bits_per_second / 1e6) | median;
    ($off | rate) as $before | ($on | rate) as $after
    | ["`iperf3 -w 64k`, 7 s, `longfat`", ($policy | code) + " at both ends", "\($before | figure) Mbit/s",
       "\($after | figure) Mbit/s", "\($after / $before | figure)×", "≥ 20×", met($after / $before >= 20)]'
  measure_workload longfat 'writes=64 size=64K buffers=64K' --runs 2 -p "$policy" --json - |
    report '4 MiB with 64 KiB buffers, `longfat`' '"data intact"'
}

measure_stall() {
  measure_workload rtt=4ms 'rounds=100 writes=2' --runs "$runs" -p interactive -p coalesce=cork -p coalesce=buffer --json - |
    report 'write, write, read; 100 times, 4 ms' 8 8 8
}

measure_chatty() {
  measure_loopback 'writes=1000000 nodelay' --runs "$runs" -p coalesce=cork -p coalesce=buffer --json - |
    report 'a million 64-byte writes, loopback' 2 20
}

# accuracy_of LINK MBIT MILLISECONDS PACKET_COST_IN_MICROSECONDS
# A full packet has 1500 bytes, 1448 of them data. Several streams fill a path that one send buffer cannot.
accuracy_of() {
  nagle lab --link "$1" --far 'iperf3 -s >/dev/null 2>&1 & workload serve lab 7000 >/dev/null' -- sh -c \
    'workload send lab 7000 rounds=15 size=1 nodelay && iperf3 -c lab -P 4 -O 2 -t 3 --json' |
    rows -s --arg link "$1" --argjson rate "$2" --argjson rtt "$3" --argjson cost "$4" '
      (1448 * 8 / (1500 * 8 / $rate + $cost)) as $ideal | (.[1].end.sum_received.bits_per_second / 1e6) as $seen
      | (.[0] - $rtt | fabs <= ([1, $rtt / 20] | max)) as $on_time
      | ["the link `\($link)`", "", "", "\($seen | figure) Mbit/s, \(.[0] | figure) ms", "",
         "\($ideal | figure) Mbit/s, \($rtt) ms", met(($seen / $ideal - 1 | fabs <= 0.05) and $on_time)]'
}

measure_lab() {
  accuracy_of lan 500 1 0
  accuracy_of dsl 16 20 0
  accuracy_of wifi 40 4 100
  accuracy_of wifi-qos 28 4 0
  accuracy_of lossy,loss=0% 100 40 0
  accuracy_of longfat 500 100 0
}

heading case policy without measured 'speed-up (95% interval)' target result
for group; do "measure_$group"; done | tee table
! grep -q missed table
