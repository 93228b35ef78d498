#!/usr/bin/env bash
# A restic backup under nagle. Copy it and adapt it. restic reads its password as usual, as from RESTIC_PASSWORD_FILE.
# usage: restic-backup.sh REPOSITORY PATH...
#        restic-backup.sh rest:https://backup.example.org/laptop ~/Documents
set -euo pipefail

if (($# < 2)); then
  echo "usage: $0 REPOSITORY PATH..." >&2
  exit 2
fi

# restic is written in Go, which no preloaded library reaches, so nagle changes its connections from outside.
exec nagle restic --repo "$1" backup "${@:2}"
