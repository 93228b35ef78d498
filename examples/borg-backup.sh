#!/usr/bin/env bash
# A borg backup under nagle. Copy it and adapt it. It needs no policy, but takes one.
# usage: borg-backup.sh REPOSITORY PATH...
#        NAGLE_POLICY=lossy,max_rate=20Mbit borg-backup.sh ssh://backup.example.org/./laptop ~/Documents
set -euo pipefail

if (($# < 2)); then
  echo "usage: $0 REPOSITORY PATH..." >&2
  exit 2
fi

# borg hands the library on to its ssh, so BORG_RSH can stay as it is. With no policy here or in a config file, the
# connection gets `auto`. -v prints the summary into a log too, and not only on a terminal.
exec nagle -v borg create "$1::{hostname}-{now}" "${@:2}"
