#!/usr/bin/env bash
# Shows ssh, rsync, borg and a chatty writer without and with a policy. It installs what is missing, builds, and then
# takes about a minute. No packet leaves this machine.
set -euo pipefail
# shellcheck source=support/common.sh
source "$(dirname "$0")/support/common.sh"
self=$(realpath "$0")
begin demo

# scene TITLE LINE...
scene() {
  if [[ -t 1 ]]; then printf '\n\e[1m== %s\e[0m\n' "$1"; else printf '\n== %s\n' "$1"; fi
  printf '%s\n' "${@:2}" ''
}

transfers() {
  echo "Real ssh, rsync and borg talk to a throwaway sshd over an emulated link. Every copy is checked by checksum."
  echo "OpenSSH's default marking varies with its version, so the demo sets IPQoS=cs1 itself."

  make_source 1M
  scene "ssh sends 1 MiB over Wi-Fi that demotes marked packets" \
    "The link, wifi-qos, is a model: packets marked as bulk get 13% of 28 Mbit/s. The profile bulk removes the mark."
  measure_transfer ssh wifi-qos --runs 3 -p bulk

  scene "borg backs up 1 MiB over the same link" "borg hands the library on to its ssh."
  measure_transfer borg wifi-qos --runs 3 -p bulk

  if bbr_is_loaded; then
    make_source 2M
    scene "rsync sends 2 MiB over a path that loses 1% of its packets" \
      "cubic slows down at every loss. The profile lossy changes to bbr, which does not."
    measure_transfer rsync lossy --runs 3 -p lossy
  else
    scene "rsync sends 1 MiB over the same link" \
      "The case of a lossy path is left out, since bbr is not loaded. To see it: $load_bbr"
    measure_transfer rsync wifi-qos --runs 3 -p bulk
  fi

  make_source 1M
  scene "Where nothing helps: ssh sends 1 MiB over a link that treats all packets alike" \
    "ssh already fills the link, so expect no speed-up."
  measure_transfer ssh rate=28Mbit,rtt=4ms,queue=200 --runs 4 -p bulk
}

without_lab() {
  echo "${1#nagle: }"
  echo "So ssh, rsync and borg are left out. To see them: sudo $self"
  bbr_is_loaded || echo "The case of a lossy path also needs bbr: $load_bbr"

  scene "A client writes, writes and reads, 20 times, over loopback" \
    "Nagle's algorithm holds the second write until a delayed ACK comes. The profile interactive turns it off."
  measure_loopback 'rounds=20 writes=2' --runs 3 -p interactive

  scene "Where nothing helps: a client sends 256 MiB in large writes, over loopback" \
    "There is nothing to join, so expect no speed-up."
  measure_loopback 'writes=4096 size=64K' --runs 5 -p bulk
}

if obstacle=$(nagle lab -- true 2>&1); then transfers; else without_lab "$obstacle"; fi

scene "A chatty program makes 300,000 writes of 64 bytes, over loopback" \
  "cork joins them in the kernel and saves packets. buffer joins them in the process and saves system calls too."
measure_loopback 'writes=300000 nodelay' --runs 3 -p coalesce=cork -p coalesce=buffer

printf '\nTo find what helps on a path of your own: %s tune HOST\n' "$NAGLE_BUILD/bin/nagle"
