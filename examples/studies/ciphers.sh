#!/usr/bin/env bash
# How fast is each cipher that ssh offers by default, when the network is no limit? See docs/studies.md.
# usage: [SIZE=512M] [RUNS=3] ciphers.sh
# shellcheck disable=SC2016  # jq's variables
set -euo pipefail
# shellcheck source=../support/common.sh
source "$(dirname "$0")/../support/common.sh"
begin demo bench

make_source "${SIZE:-512M}"
ciphers=$(ssh -F none -G lab | sed -n 's/^ciphers //p')

# On the host `lab`, ssh to `lab` goes over loopback.
nagle lab -- ssh lab "cd '$PWD' && nagle measure --runs ${RUNS:-3} --input source/data --json result.json \
  --scan cipher=$ciphers -p bulk -- ssh -c {cipher} lab 'cat >/dev/null'" >&2

heading cipher time Gbit/s "client's CPU per GB" 'with the profile bulk'
rows '.variants | group_by(.scan.cipher) | sort_by(.[0].seconds.median)[] | .[1] as $bulk | .[0]
  | [.scan.cipher, (.seconds.median | seconds), (.bytes_per_second * 8e-9 | figure), (.cpu_seconds_per_gb | seconds),
     ($bulk | speedup)]' <result.json
