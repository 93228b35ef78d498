#!/usr/bin/env bash
# How exactly `upload` and `download` hold their rate and what they cost, beside trickle, as Markdown tables. About four
# minutes; it wants an idle machine. Ends with 1 if a target was missed. docs/figures.md has the method.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=../../examples/support/common.sh
source "$here/../../examples/support/common.sh"
begin test bench
python3 -B "$here/limits.py"
