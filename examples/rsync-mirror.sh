#!/usr/bin/env bash
# An rsync copy under nagle. Copy it and adapt it. It needs no policy, but takes one.
# usage: rsync-mirror.sh [OPTION OF rsync]... SOURCE... HOST:DIRECTORY
#        NAGLE_POLICY=lossy rsync-mirror.sh ~/Photos nas.example.org:backup
set -euo pipefail

if (($# < 2)); then
  echo "usage: $0 [OPTION]... SOURCE... HOST:DIRECTORY" >&2
  exit 2
fi

# rsync hands the library on to its ssh. With no policy here or in a config file, the connection gets `auto`.
# An ssh that goes through a ControlMaster opens no connection of its own, and so would get no policy.
export RSYNC_RSH=${RSYNC_RSH:-ssh -o ControlPath=none}
exec nagle rsync --archive --partial "$@"
