#!/usr/bin/env bash
# What `background` gets and what it leaves to others, each figure beside its target, as Markdown tables. All groups take
# about an hour; it wants an idle machine. Ends with 1 if a target was missed. docs/figures.md has the method.
# usage: background.sh [alone|neighbour|change|several|lossy|jitter|radio|shallow|long|cost]...
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=../../examples/support/common.sh
source "$here/../../examples/support/common.sh"
readonly all=(alone neighbour change several lossy jitter radio shallow long cost)
(($# > 0)) || set -- "${all[@]}"
require_among "${all[*]}" "$@"
require_bbr
begin test bench
python3 -B "$here/background.py" "$@"
