#!/usr/bin/env bash
# Real programs with the faults that backlog, idle_timeout, family and udp_rcvbuf cure. Source it inside `nagle lab`.
# Each function takes the words that go before the program, such as `nagle -p backlog=128`, and prints one figure.

faults=$(dirname "${BASH_SOURCE[0]}")/faults.py

await_port() { until [[ $(ss -Hlntu "sport = $1") ]]; do sleep 0.02; done; }

seconds_of() {
  local start=$EPOCHREALTIME
  "$@" || return
  awk "BEGIN { printf \"%.2f\n\", $EPOCHREALTIME - $start }"
}

# The slowest of 64 clients of Python's http.server, in seconds.
crowded_server() {
  "$@" python3 -m http.server 8000 >/dev/null 2>&1 &
  await_port 8000
  python3 "$faults" crowd 8000 64
  kill $!
  wait $! || true
}

# Serves the file `data` on port 8001, and stalls once. The caller ends $! afterwards.
start_stalling_server() {
  head -c 1M /dev/urandom >data
  python3 "$faults" stall 8001 data &
  await_port 8001
}

# The seconds that wget takes to get the whole file, if it does within 15.
stalled_download() {
  start_stalling_server
  rm -f got
  if ! seconds_of timeout 15 "$@" wget --no-config --no-proxy -q -O got http://127.0.0.1:8001/ || ! cmp data got; then
    echo never
  fi
  kill $!
  wait $! || true
}

# Runs a command on a machine whose name server never answers for IPv6. Its questions go to the file `questions`.
with_deaf_resolver() {
  echo 'nameserver 127.0.0.1' >resolv.conf
  echo 'hosts: dns' >nsswitch.conf
  : >questions
  python3 "$faults" resolver questions &
  local resolver=$!
  await_port 53
  unshare -m sh -c 'mount --bind resolv.conf /etc/resolv.conf && mount --bind nsswitch.conf /etc/nsswitch.conf && "$@"' \
    sh "$@"
  kill $resolver
  wait $resolver || true
}

# The seconds that wget takes to get a page by name.
slow_lookup() {
  python3 -m http.server 8002 >/dev/null 2>&1 &
  local server=$!
  await_port 8002
  seconds_of with_deaf_resolver "$@" wget --no-config --no-proxy -q -O page http://files.test:8002/
  kill $server
  wait $server || true
}

# The percentage of a stream that socat loses when its reader pauses for a second.
paused_video() {
  "$@" socat -u -T 2 UDP-RECV:5000 - | { head -c 1M; sleep 1; cat; } | wc -c >received &
  await_port 5000
  local sent
  sent=$(python3 "$faults" video 5000)
  wait $!
  awk -v sent="$sent" '{ printf "%.1f\n", 100 * (1 - $1 / sent) }' received
}
