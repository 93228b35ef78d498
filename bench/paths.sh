#!/usr/bin/env bash
# `auto` beside cubic and bbr on paths that are drawn from a seed, and what each leaves a cubic neighbour, as Markdown
# tables. `speed` takes about a minute for each path. It wants an idle machine. Ends with 1 if a target was missed.
# docs/figures.md has the method.
# usage: [DRIVER=library|supervisor] [RESULTS=FILE] paths.sh speed|crowds SEED PATHS
#        [DRIVER=library|supervisor] [RESULTS=FILE] paths.sh known|neighbours SEED RUNS [PART_OF_A_NAME]...
# Runs that RESULTS holds already are not made again, and new ones are added to it.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=../../examples/support/common.sh
source "$here/../../examples/support/common.sh"
require_among 'speed crowds known neighbours' "${1:-}"
require_bbr
if [[ -n ${RESULTS:-} ]]; then RESULTS=$(realpath "$RESULTS"); fi
if [[ -z ${NAGLE_BUILD:-} ]]; then
  "$here/../../scripts/install-deps.sh" build test
  "$here/../../scripts/build.sh" -DBUILD_TESTING=ON uploads
fi
begin test bench
PATH=$NAGLE_BUILD/tests:$PATH python3 -B "$here/paths.py" "$@"
