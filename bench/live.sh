#!/usr/bin/env bash
# How soon a running job's receiver sees the rate that `nagle attach` has given it, as a Markdown table. About two
# minutes; it wants an idle machine. Ends with 1 if a change took over a second.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=../../examples/support/common.sh
source "$here/../../examples/support/common.sh"
begin test
python3 -B "$here/live.py"
