#!/usr/bin/env bash
# What does a tunnel cost, and where does coalescing speed one up? See docs/studies.md.
# usage: [SIZE=256M] [RUNS=7] [BLOCKS=1K,128K] [STREAMS=1,8] tunnels.sh [TUNNEL]...
# shellcheck disable=SC2016  # jq's variables
set -euo pipefail
# shellcheck source=../support/common.sh
source "$(dirname "$0")/../support/common.sh"
readonly all=(direct socat socat-512 socat-512-nodelay stunnel ws wss ssh)
(($# > 0)) || set -- "${all[@]}"
require_among "${all[*]}" "$@"
begin demo bench

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
  -addext subjectAltName=DNS:localhost -keyout key.pem -out certificate.pem 2>/dev/null
cat key.pem certificate.pem >tls.pem

heading tunnel block streams Gbit/s 'CPU per GB' 'with cork' 'CPU per GB' 'with buffer' 'CPU per GB'
for tunnel; do
  bytes=$(numfmt --from=iec "${SIZE:-256M}")
  if [[ $tunnel == socat-512* ]]; then bytes=$((bytes / 8)); fi # they are about that much slower
  # The server sends, so that a run ends when the data has come through and not when it has entered a buffer.
  nagle lab -- sh -c 'iperf3 --server --daemon && exec "$@"' sh \
    nagle measure --runs "${RUNS:-7}" -p coalesce=cork -p coalesce=buffer --json - \
    --scan "block=${BLOCKS:-1K,128K}" --scan "streams=${STREAMS:-1,8}" --serve "tunnel.sh $tunnel" -- \
    iperf3 --client 127.0.0.1 --port 5000 --reverse --bytes "$bytes" --length '{block}' --parallel '{streams}' |
    rows --arg tunnel "$tunnel" --argjson bytes "$bytes" '
      def cpu: .server.cpu_seconds / $bytes * 1e9 | seconds;
      .variants | group_by(.scan)[]
      | [$tunnel, .[0].scan[], (.[0] | ($bytes / .seconds.median * 8e-9 | figure), cpu), (.[1:][] | speedup, cpu)]'
done
