#!/usr/bin/env bash
# How often the diagnosis is right, on links drawn at random from SEED, as a Markdown table. Each case is built to have
# one known limit. Ends with 1 unless 19 in 20 are right and at most 1 in 50 names a wrong cause. The other answers go
# to stderr. 100 cases take about five minutes; it wants an idle machine.
# THROUGH=jobs runs real programs under `nagle` on the paths of paths.sh instead, and scores the largest part of their
# time; VERBOSE=1 then shows every summary.
# usage: [SIDE_BY_SIDE=2] [THROUGH=status|summary|measure|jobs] [ONLY=REGEX] diagnosis.sh [SEED] [CASES]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=../../examples/support/common.sh
source "$here/../../examples/support/common.sh"
require_among 'status summary measure jobs' "${THROUGH:=status}"
require_bbr
begin test

if [[ $THROUGH == jobs ]]; then
  heading job 'largest part' runs right 'wrong cause'
  python3 -B "$here/time_accuracy.py" "${1:-1}" "${2:-100}" "${SIDE_BY_SIDE:-2}" "${ONLY:-}"
  exit
fi
heading field case 'right answer' right unsure wrong
python3 -B "$here/diagnosis.py" "${1:-1}" "${2:-100}" "$THROUGH" "${SIDE_BY_SIDE:-2}" "${ONLY:-}"
