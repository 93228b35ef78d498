#!/usr/bin/env bash
# For backups.sh: runs one job in a lab of its own, verifies the copy, and prints the seconds that the job took.
# usage: backup-job.sh JOB LINK MEBIBYTES plain|followed [PREFIX]...
set -euo pipefail
readonly job=$1 link=$2 mebibytes=$3 sshd=$4
shift 4

work=$(mktemp -d "$PWD/job-XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir source copy
head -c "${mebibytes}M" /dev/urandom >source/data

# The marking that OpenSSH gives a transfer depends on its version, so both ends ask for the commonest, cs1.
ssh=(ssh -p 2222 -o IPQoS=cs1)
far='/usr/sbin/sshd -D -f /run/nagle-lab/sshd_config -p 2222 -o IPQoS=cs1'
# Under Yama only an ancestor may follow, so the shell that starts sshd becomes `nagle attach`.
if [[ $sshd == followed ]]; then far+=' & exec nagle attach --follow $! >/dev/null'; fi
export HOME=$work RSYNC_RSH=${ssh[*]} BORG_RSH=${ssh[*]} GIT_SSH_COMMAND=${ssh[*]} RESTIC_PASSWORD=benchmark
export BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK=yes BORG_RELOCATED_REPO_ACCESS_IS_OK=yes

fetch_copy() { :; }
case $job in
  rclone-webdav)
    far='exec rclone -q serve webdav --addr :8080 copy'
    command=(rclone -q copy --webdav-url http://lab:8080 source :webdav:)
    ;;
  rclone-sftp)
    command=(rclone -q copy --sftp-host lab --sftp-port 2222 --sftp-user "$(id -un)" --sftp-disable-hashcheck
      --sftp-key-file /run/nagle-lab/home/.ssh/id_ed25519 source ":sftp:$work/copy")
    ;;
  restic)
    restic -q -r repository init >/dev/null
    far='exec rclone -q serve restic --addr :8080 repository'
    command=(restic -q -r rest:http://lab:8080/ backup source)
    fetch_copy() { restic -q -r repository dump latest /source/data >copy/data; }
    ;;
  borg-extract)
    borg init --encryption=none repository
    (cd source && borg create ../repository::backup data)
    command=(env -C copy borg extract "ssh://lab$work/repository::backup")
    ;;
  rsync-pull) command=(rsync -a "lab:$work/source/" copy) ;;
  git-clone)
    git -C source -c init.defaultBranch=main init -q
    git -C source -c core.compression=0 add data
    git -C source -c user.name=lab -c user.email=lab@example.org commit -qm data
    git -C source -c core.compression=0 repack -qad
    command=(git clone -q "lab:$work/source" copy)
    ;;
  ssh) command=("${ssh[@]}" lab "cat >'$work/copy/data'") ;;
  rsync) command=(rsync -a source/ "lab:$work/copy") ;;
  borg)
    borg init --encryption=none repository
    command=(borg create "ssh://lab$work/repository::backup" source)
    fetch_copy() { borg extract --stdout repository::backup >copy/data 2>log; }
    ;;
esac

# shellcheck disable=SC2016  # for the shell in the lab
if ! nagle lab --link "$link" --far "$far" -- bash -c 'TIMEFORMAT=%R; { time "$@" 2>&3; } 3>&2 2>seconds' - \
  "$@" "${command[@]}" <source/data >log 2>&1; then
  cat log >&2
  exit 1
fi
grep 'could not keep up' log >&2 || true
fetch_copy
if [[ $(sha256sum <source/data) != "$(sha256sum <copy/data)" ]]; then
  echo "$job delivered data with another checksum" >&2
  exit 1
fi
cat seconds
