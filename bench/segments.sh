#!/usr/bin/env bash
# Counts the segments that a stream of small writes with TCP_NODELAY takes at 20 ms, alone and through ssh. Prints a
# Markdown table, and ends with 1 above a quarter of the count with no library. About a minute and a half.
# usage: segments.sh
set -euo pipefail
# shellcheck source=../../examples/support/common.sh
source "$(dirname "$0")/../../examples/support/common.sh"
begin test

# 3,000 lines of 40 bytes, one a millisecond, to the host that is named or else to stdout.
cat >lines.py <<'END'
import os, socket, sys, time
peer = socket.create_connection((sys.argv[1], 7000)) if sys.argv[1:] else None
if peer:
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
for number in range(3000):
    os.write(peer.fileno() if peer else 1, b"%039d\n" % number)
    time.sleep(0.001)
if peer:
    peer.shutdown(socket.SHUT_WR)
    peer.recv(1)
END
python3 lines.py >sent

# Prints the median of three runs. The near end's kernel counts, so the handshake and the login are included.
segments() {
  for _ in 1 2 3; do
    rm -f received
    nagle lab --link rate=100Mbit,rtt=20ms --far "socat -u TCP4-LISTEN:7000 CREATE:$PWD/received" -- \
      bash -ec "$1; nstat -asz TcpOutSegs" | awk '$1 == "TcpOutSegs" {print $2}'
    cmp sent received >&2 || echo wrong
  done | sort -n | awk '/wrong/ {exit 1} NR == 2'
}

missed=0
heading 'segments for 3,000 writes' 'no library' 'no policy, ≤ ¼' 'under nagle, ≤ ¼' 'nagle=on, ≤ ¼'
for job in 'WORD python3 lines.py lab' "python3 lines.py | WORD ssh lab 'cat >$PWD/received'"; do
  plain=$(segments "${job/WORD/}")
  row="| $([[ $job == *ssh* ]] && echo 'through ssh' || echo 'on its own socket') | $plain |"
  for word in "env LD_PRELOAD=$NAGLE_BUILD/lib/libnagle.so" nagle 'nagle -p nagle=on'; do
    count=$(segments "${job/WORD/$word}")
    if ((4 * count > plain)); then count="**$count missed**" missed=1; fi
    row+=" $count |"
  done
  echo "$row"
done
exit "$missed"
