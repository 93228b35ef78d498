#!/usr/bin/env bash
# Nagle's two faces: where forcing it saves packets and time, and where it costs 40 ms. See docs/studies.md.
# usage: [ROUNDS=20] [RUNS=3] nagle.sh
# shellcheck disable=SC2016  # jq's variables
set -euo pipefail
# shellcheck source=../support/common.sh
source "$(dirname "$0")/../support/common.sh"
begin demo bench
readonly rounds=${ROUNDS:-20}

heading link 'writes before each reply' 'a round' packets 'with Nagle' packets speed-up 'with cork' packets speed-up
for link in wifi wifi,packet_cost=0us; do
  measure_workload "$link" "rounds=$rounds writes={writes} size=64 nodelay" --scan writes=1,2,20,100,500 \
    --runs "${RUNS:-3}" -p nagle=on -p coalesce=cork --json - |
    rows --arg link "$link" --argjson rounds "$rounds" '
      def each_round: (.seconds.median / $rounds | seconds), (.segments_sent / $rounds | figure);
      .variants | group_by(.scan.writes | tonumber)[]
      | [($link | code), .[0].scan.writes, (.[0] | each_round), (.[1:][] | each_round, speedup)]'
done
