#!/usr/bin/env bash
# How often the diagnosis is right, on links drawn at random from SEED, as a Markdown table. Each case is built to have
# one known limit. Ends with 1 unless 19 in 20 are right and at most 1 in 50 names a wrong cause. The other answers go
# to stderr. 100 cases take about five minutes; it wants an idle machine.
# usage: [SIDE_BY_SIDE=2] [THROUGH=status|summary|measure] [ONLY=REGEX] diagnosis.sh [SEED] [CASES]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=../../examples/support/common.sh
source "$here/../../examples/support/common.sh"
require_among 'status summary measure' "${THROUGH:=status}"
require_bbr
begin test

heading field case 'right answer' right unsure wrong
python3 -B "$here/diagnosis.py" "${1:-1}" "${2:-100}" "$THROUGH" "${SIDE_BY_SIDE:-2}" "${ONLY:-}"
