#!/usr/bin/env bash
# Real backups and restores in the lab, under `nagle CMD` and with sshd followed, each beside its target, as a Markdown
# table. It runs as an ordinary user and verifies every copy. About ten minutes; it wants an idle machine.
# Ends with 1 if a target was missed.
# usage: [RUNS=3] backups.sh [go|restore|level|paths]...
# shellcheck disable=SC2016  # jq's variables
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=../../examples/support/common.sh
source "$here/../../examples/support/common.sh"
readonly all=(go restore level paths) runs=${RUNS:-3}
(($# > 0)) || set -- "${all[@]}"
require_among "${all[*]}" "$@"
require_bbr
begin demo bench
cp "$here/backup-job.sh" .
drop_root

declare -rA mebibytes=([rclone-webdav]=32 [rclone-sftp]=32 [restic]=64 [lossy]=20 [wifi-qos]=8)
readonly go_jobs=(rclone-webdav rclone-sftp restic) restores=(borg-extract rsync-pull git-clone)
# A link, and the mebibytes to send over it.
readonly paths=('rate=50Mbit,rtt=30ms,loss=0.2%,queue=200 40' 'rate=50Mbit,rtt=40ms,loss=0.5%,queue=20 16'
  'rate=100Mbit,rtt=30ms,police=20Mbit,loss=0.3% 12' 'cable 12' 'lte 12' 'satellite 12')
readonly path_jobs=(ssh rsync borg restic rclone-webdav rsync-pull)

# timed FILE JOB LINK MEBIBYTES plain|followed [PREFIX]...
# Adds the job's seconds to FILE.
timed() { "${as_user[@]}" bash backup-job.sh "${@:2}" >>"$1"; }

# compare CASE JOB VARIANT BASELINE BASELINE'S_NAME LEAST_RATIO
compare() {
  rows -n --arg case "$1" --slurpfile ours "$2.$3" --slurpfile theirs "$2.$4" --arg name "$5" --argjson least "$6" '
    ($ours | median) as $time | ($theirs | median) as $baseline
    | [$case, ($time | seconds), $name, ($baseline | seconds), "\($baseline / $time | figure)×", "≥ \($least)×",
       met($baseline / $time >= $least)]'
}

# The plain runs go side by side, once each: they spend nearly all their time waiting for cubic or the marked queue.
start_plain_go() {
  for job in "${go_jobs[@]}"; do start_job 99 timed "$job.plain" "$job" lossy "${mebibytes[$job]}" plain; done
}

start_plain_restore() {
  for link in lossy wifi-qos; do
    for job in "${restores[@]}"; do start_job 99 timed "$job-$link.plain" "$job" $link "${mebibytes[$link]}" plain; done
  done
}

start_plain_level() { :; }
start_plain_paths() { :; }

run_go() {
  for job in "${go_jobs[@]}"; do
    timed "$job.nagle" "$job" "lossy,seed=$run" "${mebibytes[$job]}" plain nagle
    timed "$job.bbr" "$job" "lossy,seed=$run,congestion=bbr" "${mebibytes[$job]}" plain
  done
}

run_restore() {
  for link in lossy wifi-qos; do
    for job in "${restores[@]}"; do timed "$job-$link.nagle" "$job" "$link,seed=$run" "${mebibytes[$link]}" followed; done
  done
}

run_level() {
  for job in ssh rsync borg; do
    timed "$job.nagle" $job "lossy,seed=$run" "${mebibytes[lossy]}" plain nagle
    timed "$job.run" $job "lossy,seed=$run" "${mebibytes[lossy]}" plain nagle run -p auto --
  done
}

run_paths() {
  local path link size job
  for path in "${paths[@]}"; do
    read -r link size <<<"$path"
    for job in "${path_jobs[@]}"; do
      local ours=(plain nagle)
      if [[ $job == *-pull ]]; then ours=(followed); fi
      start_job 6 timed "$job-$link.nagle" "$job" "$link,seed=$((run + 2))" "$size" "${ours[@]}"
      start_job 6 timed "$job-$link.bbr" "$job" "$link,seed=$((run + 2)),congestion=bbr" "$size" plain
    done
  done
}

report_paths() {
  local path link size job
  echo
  heading 'time beside bbr, ≤ 1.15' "${path_jobs[@]}"
  for path in "${paths[@]}"; do
    read -r link size <<<"$path"
    for job in "${path_jobs[@]}"; do
      jq -n --slurpfile ours "$job-$link.nagle" --slurpfile bbr "$job-$link.bbr" '{$ours, $bbr}'
    done | rows --slurp --arg link "$link" --arg size "$size" '["\($link | code), \($size) MiB"]
      + map(((.ours | median) / (.bbr | median)) as $ratio | "\($ratio | hundredths)" | judged($ratio <= 1.15))'
  done
}

report_go() {
  for job in "${go_jobs[@]}"; do
    compare "\`nagle\` $job, ${mebibytes[$job]} MiB, \`lossy\`" "$job" nagle plain plain 8
    compare "the same" "$job" nagle bbr "bbr as the default" 0.833
  done
}

report_restore() {
  for link in lossy wifi-qos; do
    for job in "${restores[@]}"; do
      compare "$job, ${mebibytes[$link]} MiB, \`$link\`, sshd followed" "$job-$link" nagle plain plain 5
    done
  done
}

report_level() {
  for job in ssh rsync borg; do
    compare "\`nagle\` $job, ${mebibytes[lossy]} MiB, \`lossy\`" $job nagle run '`nagle run -p auto`' 0.9
  done
}

for part; do "start_plain_$part"; done
for ((run = 1; run <= runs; run++)); do
  for part; do "run_$part"; done
done
await_jobs
if [[ $* != paths ]]; then heading case time against 'its time' speed-up target result; fi
for part; do "report_$part"; done | tee table
! grep -q missed table
