#!/usr/bin/env bash
# Inside `nagle lab`: runs both ends of a tunnel from port 5000 to the iperf3 server on port 5201, by way of 5100.
# TLS needs ./tls.pem, with a key and a certificate for localhost.
# usage: tunnel.sh direct|socat|socat-512|socat-512-nodelay|stunnel|ws|wss|ssh
set -euo pipefail

# The entrance must not open before the exit does.
await_exit() { until [[ $(ss -Hltn 'sport = 5100') ]]; do :; done; }

# relay BLOCK [,SOCKET_OPTION]
relay() {
  socat -b "$1" "TCP-LISTEN:5100,fork,reuseaddr,backlog=16${2-}" "TCP:127.0.0.1:5201${2-}" &
  await_exit
  socat -b "$1" "TCP-LISTEN:5000,fork,reuseaddr,backlog=16${2-}" "TCP:127.0.0.1:5100${2-}"
}

case $1 in
  direct) iperf3 --server --port 5000 ;;
  socat) relay 8192 ;;
  socat-512) relay 512 ;;
  socat-512-nodelay) relay 512 ,nodelay ;;
  stunnel)
    PATH=$PATH:/usr/sbin "$(command -v stunnel4 || echo stunnel)" -fd 0 <<END
foreground = quiet
syslog = no
pid =
[exit]
accept = 127.0.0.1:5100
connect = 127.0.0.1:5201
cert = tls.pem
[entrance]
client = yes
accept = 127.0.0.1:5000
connect = 127.0.0.1:5100
CAfile = tls.pem
verifyPeer = yes
END
    ;;
  ws | wss)
    certificate=()
    if [[ $1 == wss ]]; then certificate=(tls.pem); fi
    websockify --cert tls.pem 127.0.0.1:5100 127.0.0.1:5201 &
    await_exit
    websocket-client.py 5000 5100 "${certificate[@]}"
    ;;
  ssh)
    /usr/sbin/sshd -D -f /run/nagle-lab/sshd_config -p 5100 &
    await_exit
    ssh -N -p 5100 -L 5000:127.0.0.1:5201 127.0.0.1
    ;;
esac
