#!/usr/bin/env bash
# Real programs and hard cases under `auto`, no policy and both modes of coalescing, beside no library, as Markdown
# tables. About twenty minutes; it wants an idle machine with two cores. Ends with 1 if a target was missed.
# docs/figures.md has the method.
# usage: programs.sh [loopback|lan|ROW]...     A ROW can be a pattern such as 'redis-*'. --list names them all.
#
#   ROUNDS=N          that many rounds for every row, in place of its own number
#   RUN_SECONDS=0.1   the length of a run
#   OTHER_BUILD=DIR   also compares `auto` with that build's, whose speed it must keep within 15%
#   CONTROL=1         loads the library nowhere, which shows the machine's noise
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=../../examples/support/common.sh
source "$here/../../examples/support/common.sh"

# The system's own Python comes first, as the other programs are the system's too.
runner=("$(PATH=/usr/bin:$PATH command -v python3)" -B "$here/programs/main.py")
if [[ ${1-} == --list ]]; then exec "${runner[@]}" --list; fi
begin programs
PATH=$PATH:/usr/sbin
"${CXX:-c++}" -std=c++20 -O2 -pthread -o cases "$here/programs/cases.cpp"
# PostgreSQL refuses to run as root, and the user that it gets must be able to reach its files.
chmod 755 .
nagle lab --link lan -- "${runner[@]}" "$@"
