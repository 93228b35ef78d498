#!/usr/bin/env bash
# Checks that the last transfer, if there was one, brought ./source to ./received, then makes ready for the next.
# Without a fresh destination, rsync and borg would have nothing to send the second time.
# usage: next-transfer.sh ssh|rsync|borg|rclone|restore
set -euo pipefail
unset LD_PRELOAD

checksum() { (cd "$1" && find . -type f -exec sha256sum {} + | sort | sha256sum); }

if [[ -d received ]]; then
  if [[ $1 == borg ]]; then (cd received && borg extract repository::backup 2>/dev/null); fi
  if [[ $(checksum source) != "$(checksum received/source)" ]]; then
    echo "$1 delivered data with another checksum" >&2
    exit 1
  fi
  rm -rf received
fi

if [[ $1 != borg ]]; then
  mkdir -p received/source
elif [[ -d empty ]]; then
  cp -a empty received
else
  mkdir received
  borg init --encryption=none received/repository
  cp -a received empty
fi
