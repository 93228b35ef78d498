#!/usr/bin/env bash
# For each piece of advice in harness/remedy/programs.cpp, a job and a link that call for it. This runs the job in a lab
# as a user would have it, and again as advised. It leaves the summaries in found.json and advised.json in the present
# directory, and fails unless both runs did the same work.
#
# usage: advice.sh NAME
#        advice.sh --list
# shellcheck disable=SC2016  # The commands are expanded where they run.
set -euo pipefail

far=rate=100Mbit,rtt=40ms
slow=rate=8Mbit,rtt=4ms,queue=50
fast=rate=500Mbit,rtt=1ms
lossy=rate=200Mbit,rtt=12ms,loss=1%

small_files='jobs.sh files tree 24 1000; mkdir a b'
urls='jobs.sh files tree 48 1000; mkdir a b; seq -f http://lab/tree/%03.0f 0 47 >urls'
text='jobs.sh text text 2500000'
hard_text='head -c 40M /dev/urandom | base64 >text'
noise='head -c 8M /dev/urandom >noise'
repositories='borg init -e none a; borg init -e none b'

tar='tar -c tree | ssh lab tar -x -C $PWD/b'
rclone='rclone -q --config rclone.conf --webdav-url http://lab:8080'
pg_dump='pg_dump -U shop shop -h'
mysqldump='mysqldump --no-defaults --compact shop -h'

same_trees='diff -r tree a/tree; diff -r tree b/tree'
same_files='diff -r tree a; diff -r tree b'
same_text='cmp text a; cmp text b'
same_noise='cmp noise a; cmp noise b'
same_archives='for each in a b; do borg extract --stdout $each::x | cmp - text; done'
# A dump has a random key in the lines that start with a backslash.
same_dumps='grep -q "was paid" a; diff <(grep -v "^[\]" a) <(grep -v "^[\]" b)'

wanted=${1:?usage: advice.sh NAME|--list}

# trial NAME LINK SERVER PREPARE AS_FOUND AS_ADVISED CHECK
# It ends this script if it is the one that is wanted. SERVER is for `jobs.sh serve`, or empty.
trial() {
  [[ $wanted != --list ]] || echo "$1"
  [[ $wanted == "$1" ]] || return 0
  PATH=$PATH:$(dirname "$(realpath "$0")")
  export RESTIC_PASSWORD=lab BORG_RELOCATED_REPO_ACCESS_IS_OK=yes BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK=yes
  eval "$4"
  nagle lab --link "$2" ${3:+--far "jobs.sh serve $3"} -- sh -ec '
    nagle -v --json found.json sh -ec "$1"
    nagle -v --json advised.json sh -ec "$2"' sh "$5" "$6"
  eval "$7"
  exit
}

# Round trips are the limit.
trial SharedSsh $far '' '' \
  'for n in 1 2 3 4 5 6; do ssh lab echo $n; done >a' \
  'for n in 1 2 3 4 5 6; do
     ssh -o ControlMaster=auto -o ControlPath=/run/nagle-lab/%C -o ControlPersist=60 lab echo $n
   done >b' \
  'seq 6 | cmp - a; cmp a b'
trial ScpAsTar $far '' "$small_files" 'scp -qr tree lab:$PWD/a' "$tar" "$same_trees"
trial SftpAsTar $far '' "$small_files" 'echo put -R tree $PWD/a | sftp -q -b - lab' "$tar" "$same_trees"
# At 40 ms, rclone's own pacing of WebDAV requests is the limit.
trial RcloneTransfers rate=100Mbit,rtt=150ms webdav 'jobs.sh files tree 28 1000' \
  "$rclone copy tree :webdav:a/tree" "$rclone --transfers 32 copy tree :webdav:b/tree" "$same_trees"
trial ResticOverRest rate=200Mbit,rtt=30ms rest 'head -c 3M /dev/urandom >noise; restic -q -r a init; cp -r a b' \
  'restic -q -r sftp:lab:$PWD/a backup noise' 'restic -q -r rest:http://lab:8000/b backup noise' \
  'for each in a b; do restic -q -r $each dump latest noise | cmp - noise; done'
trial GitJobs $far '' 'jobs.sh submodules repo 6' \
  'git clone -q --recurse-submodules lab:$PWD/repo a' 'git clone -q --recurse-submodules --jobs 8 lab:$PWD/repo b' \
  'test -e a/6/.git; test -e b/6/.git'
trial CurlParallel $far http "$urls" 'cd a; xargs -n 2 curl -s --remote-name-all <../urls' \
  'cd b; xargs curl --no-progress-meter --parallel --parallel-immediate --remote-name-all <../urls' "$same_files"
trial WgetSideBySide $far http "$urls" 'wget -q -P a -i urls' 'xargs -P 8 -n 6 wget -q -P b <urls' "$same_files"
trial PgDumpThere $far 'postgres 15 10' '' "$pg_dump lab >a" "ssh lab $pg_dump localhost >b" "$same_dumps"
trial MysqldumpThere $far 'mariadb 6 10' '' "$mysqldump lab >a" "ssh lab $mysqldump 127.0.0.1 >b" "$same_dumps"

# The link is the limit.
trial SshCompresses $slow '' "$text" 'ssh lab "cat >$PWD/a" <text' 'ssh -C lab "cat >$PWD/b" <text' "$same_text"
trial ScpCompresses $slow '' "$text" 'scp -q text lab:$PWD/a' 'scp -q -C text lab:$PWD/b' "$same_text"
trial SftpCompresses $slow '' "$text" 'sftp -q lab:$PWD/text a' 'sftp -q -C lab:$PWD/text b' "$same_text"
trial RsyncCompresses $slow '' "$text" 'rsync text lab:$PWD/a' 'rsync -z text lab:$PWD/b' "$same_text"
trial BorgCompresses $slow '' "$repositories; jobs.sh text text 5000000" \
  'borg create lab:$PWD/a::x text --compression none' 'borg create lab:$PWD/b::x text --compression zstd' \
  "$same_archives"
trial CurlAsksToCompress $slow http "$text" 'curl -s http://lab/text >a' 'curl -s --compressed http://lab/text >b' \
  "$same_text"
trial WgetAsksToCompress $slow http "$text" \
  'wget -q -O a http://lab/text' 'wget -q --compression=auto -O b http://lab/text' "$same_text"
trial GitShallow $slow '' 'jobs.sh history repo 10 250000' \
  'git clone -q lab:$PWD/repo a' 'git clone -q --depth 1 lab:$PWD/repo b' 'cmp a/file b/file'
trial PgDumpCompressesThere $slow 'postgres 1 40000' '' "$pg_dump lab >a" "ssh -C lab $pg_dump localhost >b" \
  "$same_dumps"
trial MysqldumpCompresses $slow 'mariadb 1 40000' '' "$mysqldump lab >a" "$mysqldump lab --compress >b" "$same_dumps"

# The processor is the limit.
trial SshUncompressed $fast '' "$hard_text" \
  'ssh -C lab "cat >$PWD/a" <text' 'ssh -o Compression=no lab "cat >$PWD/b" <text' "$same_text"
trial RsyncUncompressed $fast '' "$hard_text" 'rsync -z --zc=zlib text lab:$PWD/a' 'rsync text lab:$PWD/b' "$same_text"
trial BorgCompressesLess $fast '' "$repositories; head -c 5M /dev/urandom | base64 >text" \
  'borg create lab:$PWD/a::x text --compression lzma' 'borg create lab:$PWD/b::x text --compression lz4' \
  "$same_archives"

# Loss is the limit.
trial SeveralConnections $lossy http "$noise" \
  'curl -s http://lab/noise >a' 'aria2c -q --no-conf -x 8 -s 8 -k 1M -o b http://lab/noise' "$same_noise"
trial RcloneStreams $lossy webdav "$noise" "$rclone copyto :webdav:noise a" \
  "$rclone --multi-thread-streams 8 --multi-thread-cutoff 1M copyto :webdav:noise b" "$same_noise"

[[ $wanted == --list ]] || { echo "$0: there is no trial '$wanted'; see --list" >&2 && exit 2; }
