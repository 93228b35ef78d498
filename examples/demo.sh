#!/usr/bin/env bash
# Shows ssh, borg, rsync, rclone, a restore, a background backup and a chatty writer without and with nagle. It installs
# what is missing, builds, and then takes about a minute. No packet leaves this machine.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=support/common.sh
source "$(dirname "$0")/support/common.sh"
self=$(realpath "$0")
begin demo

# scene TITLE LINE...
scene() {
  if [[ -t 1 ]]; then printf '\n\e[1m== %s\e[0m\n' "$1"; else printf '\n== %s\n' "$1"; fi
  printf '%s\n' "${@:2}" ''
}

# timed KIND WORDS OPTION OF nagle lab...
# Runs that transfer once, with WORDS before it, checks what arrived, and prints the seconds that it took.
timed() {
  local words status=0
  read -ra words <<<"$2"
  choose_transfer "$1"
  next-transfer.sh "$1"
  # shellcheck disable=SC2016
  nagle lab "${@:3}" -- bash -c 'TIMEFORMAT=%1R; { time "$@" >&3 2>&3; } 3>&2 2>&1' - "${words[@]}" "${transfer[@]}" \
    <source/data 2>messages || status=$?
  # The repository was made by its local path, so borg remarks that it has moved.
  sed '/was previously located/d; /BORG_RELOCATED/d' messages >&2
  ((status == 0)) || return "$status"
  next-transfer.sh "$1"
  rm -rf received
}

# report LABEL SECONDS LABEL SECONDS
report() {
  awk -v a="$1" -v before="$2" -v b="$3" -v after="$4" 'BEGIN {
    printf "  %-26s %5.1f s\n  %-26s %5.1f s", a, before, b, after
    print(before > 1.2 * after ? sprintf("   %.1f times faster", before / after) : "   no real gain") }'
}

# before_and_after KIND LINK [OPTION OF nagle lab]...
before_and_after() {
  local before after
  before=$(timed "$1" '' --link "${@:2}")
  after=$(timed "$1" 'nagle -v' --link "${@:2}" 2>&4)
  report "$1" "$before" "nagle $1" "$after"
} 4>&1

# with_ping KIND WORDS
# The same, and prints the median of the pings meanwhile. The lab waits for the far end to listen, hence nc.
with_ping() {
  local seconds
  seconds=$(timed "$1" "$2" --link rate=16Mbit,rtt=20ms,queue=400 --far 'ping -i 0.2 near >pings & exec nc -lk 9000')
  grep -oP 'time=\K[0-9.]+' pings | sort -n | awk -v label="${2:+${2/-q /} }$1" -v seconds="$seconds" '
    { times[NR] = $1 }
    END { printf "  %-26s %5.1f s   median ping %.0f ms\n", label, seconds, times[int(NR / 2) + 1] }'
}

transfers() {
  echo "Real programs talk to throwaway servers over an emulated link, once alone and once with \`nagle\` before them."
  echo "Every copy is checked by checksum. OpenSSH's default marking varies with its version, so the demo sets IPQoS=cs1."

  make_source 2M
  scene "ssh sends 2 MiB over Wi-Fi that demotes marked packets" \
    "The link, wifi-qos, is a model: packets marked as bulk get 13% of 28 Mbit/s."
  before_and_after ssh wifi-qos

  scene "borg backs up 2 MiB over the same link" "nagle reaches the ssh that borg starts."
  before_and_after borg wifi-qos

  local link=wifi-qos size=2 sshd before after
  if bbr_is_loaded; then
    link=lossy size=4
    make_source 4M
    scene "rsync sends 4 MiB over a path that loses 1% of its packets" "cubic slows down at every loss, and bbr does not."
    before_and_after rsync lossy

    scene "rclone sends 4 MiB over the same path" \
      "It is written in Go, which no preloaded library reaches, so nagle changes its connections from outside."
    before_and_after rclone lossy --far 'rclone serve webdav --quiet --config= --addr lab:8080 .'
  else
    scene "rsync sends 2 MiB over the same link" \
      "The cases of a lossy path are left out, since bbr is not loaded. To see them: $load_bbr"
    before_and_after rsync wifi-qos
  fi

  scene "A restore: rsync pulls $size MiB back" \
    "Now the server sends, so the change has to be made there." "On a real one: systemctl enable --now nagle@ssh"
  # A second sshd with the lab's keys, since an ordinary user's nagle may follow only its own descendants under Yama.
  sshd="$(PATH=$PATH:/usr/sbin command -v sshd) -D -f /run/nagle-lab/sshd_config -o IPQoS=cs1 -p 2222"
  before=$(timed restore '' --link $link --far "$sshd")
  after=$(timed restore '' --link $link --far "$sshd & exec nagle attach --follow \$! >/dev/null")
  report rsync "$before" "rsync, with sshd followed" "$after"

  make_source 10M
  scene "borg backs up 10 MiB over a home line, while ping shows what others on the line feel" \
    "The line has 16 Mbit/s, a round trip of 20 ms and a deep queue. The profile background keeps that queue short."
  with_ping borg ''
  with_ping borg 'nagle -q -p background'

  make_source 4M
  scene "Where nothing helps: ssh sends 4 MiB over a link that treats all packets alike" \
    "ssh already fills the link, so expect no speed-up."
  before_and_after ssh rate=28Mbit,rtt=4ms,queue=200
}

without_lab() {
  echo "${1#nagle: }"
  echo "So the real programs are left out. To see them: sudo $self"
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

printf '\nTo try it on a path of your own, put this before any command: %s\n' "$NAGLE_BUILD/bin/nagle"
