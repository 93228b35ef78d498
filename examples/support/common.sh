# shellcheck shell=bash
# What the demo, the studies and the benchmarks share.

support=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

# begin PACKAGE_GROUP...
# Installs what is missing and builds, unless NAGLE_BUILD names a finished build. Then moves to a directory that goes
# with this script, in memory so that no disk is measured.
begin() {
  if [[ -z ${NAGLE_BUILD:-} ]]; then
    "$support/../../scripts/install-deps.sh" build "$@"
    "$support/../../scripts/build.sh" nagle workload
    NAGLE_BUILD=$support/../../build
  fi
  NAGLE_BUILD=$(cd "$NAGLE_BUILD" && pwd)
  if [[ -n ${OTHER_BUILD:-} ]]; then OTHER_BUILD=$(cd "$OTHER_BUILD" && pwd); fi
  export NAGLE_BUILD PATH=$NAGLE_BUILD/bin:$NAGLE_BUILD/examples:$support:$PATH LC_ALL=C.UTF-8 NAGLE_CONFIG=/dev/null
  unset NAGLE_POLICY "${!BORG_@}"
  scratch=$(mktemp -d /dev/shm/nagle-XXXXXX 2>/dev/null || mktemp -d)
  trap finish EXIT
  cd "$scratch" || exit
}

finish() {
  local job
  for job in $(jobs -p); do kill "$job" 2>/dev/null || true; done
  wait
  rm -rf "$scratch"
}

# drop_root
# Sets `as_user` to what runs a command as an ordinary user, who then owns the directory and has a copy of the build.
# shellcheck disable=SC2034  # for the script that asks
drop_root() {
  as_user=(env "HOME=$scratch")
  ((EUID == 0)) || return 0
  mkdir build
  cp -a "$NAGLE_BUILD/bin" "$NAGLE_BUILD/lib" build
  chown -R 65534:65534 .
  PATH=$scratch/build/bin:/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin
  as_user+=(setpriv --reuid 65534 --regid 65534 --clear-groups)
}

# start_job MOST COMMAND...
# Starts the command in the background once fewer than MOST jobs run. await_jobs fails if any of them did.
started_jobs=()
start_job() {
  while (($(jobs -pr | wc -l) >= $1)); do sleep 0.1; done
  "${@:2}" &
  started_jobs+=($!)
}

await_jobs() {
  local job
  for job in "${started_jobs[@]}"; do wait "$job" || return; done
  started_jobs=()
}

# require_among 'WORD...' ARGUMENT...
require_among() {
  local argument
  for argument in "${@:2}"; do
    [[ " $1 " == *" $argument "* ]] && continue
    echo "${0##*/}: '$argument' is not one of: $1" >&2
    exit 2
  done
}

load_bbr='sudo modprobe tcp_bbr && echo tcp_bbr | sudo tee /etc/modules-load.d/tcp_bbr.conf'

bbr_is_loaded() { grep -qw bbr /proc/sys/net/ipv4/tcp_available_congestion_control; }

require_bbr() {
  bbr_is_loaded && return
  echo "This needs bbr, which is not loaded: $load_bbr" >&2
  exit 1
}

# make_source SIZE [FILE_SIZE]
# Fills ./source with incompressible data, in one file or in many.
make_source() {
  rm -rf source received empty
  mkdir source
  head -c "$1" /dev/urandom | if (($# > 1)); then split -a 4 -b "$2" - source/; else cat >source/data; fi
}

# choose_transfer ssh|rsync|borg|rclone|restore
# Sets `transfer` to a command that copies ./source to ./received by way of the host `lab`. ssh reads source/data from
# its input. The marking that ssh gives a transfer depends on its version, so these ask for the commonest, cs1.
# rclone needs `rclone serve webdav` on port 8080 of `lab`. In a restore `lab` sends, from an sshd on port 2222.
choose_transfer() {
  local ssh=(ssh -o IPQoS=cs1)
  export BORG_BASE_DIR=$PWD/received/borg BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK=yes BORG_RELOCATED_REPO_ACCESS_IS_OK=yes
  case $1 in
    ssh) transfer=("${ssh[@]}" lab "cat >'$PWD/received/source/data'") ;;
    rsync) transfer=(rsync -a -e "${ssh[*]}" source "lab:$PWD/received") ;;
    restore) transfer=(rsync -a -e "${ssh[*]} -p 2222" "lab:$PWD/source" received) ;;
    rclone) transfer=(rclone copy --config= --webdav-url http://lab:8080 source :webdav:received/source) ;;
    borg) transfer=(borg create --rsh "${ssh[*]}" "ssh://lab$PWD/received/repository::backup" source) ;;
  esac
}

# measure_transfer ssh|rsync|borg LINK [ARGUMENT OF nagle measure]...
# Compares policies on that transfer, and checks what arrived after every run.
measure_transfer() {
  choose_transfer "$1"
  nagle lab --link "$2" -- nagle measure --input source/data --prepare "next-transfer.sh $1" "${@:3}" -- "${transfer[@]}"
  next-transfer.sh "$1"
  rm -rf received
}

# measure_workload LINK HABITS [ARGUMENT OF nagle measure]...
# Compares policies on `workload send HABITS`, whose server checks every byte.
measure_workload() {
  local habits
  read -ra habits <<<"$2"
  nagle lab --link "$1" --far 'workload serve lab 7000 >/dev/null' -- \
    nagle measure "${@:3}" -- workload send lab 7000 "${habits[@]}"
}

# The same over loopback, which needs no lab.
# measure_loopback HABITS [ARGUMENT OF nagle measure]...
measure_loopback() {
  local habits port server
  read -ra habits <<<"$1"
  mkfifo announced
  workload serve 127.0.0.1 0 >announced &
  server=$!
  read -r port <announced
  rm announced
  nagle measure "${@:2}" -- workload send 127.0.0.1 "$port" "${habits[@]}"
  kill "$server"
  wait "$server" || true
}

# heading COLUMN...
heading() {
  printf '| %s ' "$@"
  printf '|\n'
  printf '| --- %.0s' "$@"
  printf '|\n'
}

# rows [OPTION OF jq]... FILTER
# Runs a jq filter that may use table.jq, and prints each array that it gives as a row of a Markdown table.
rows() {
  jq -r -L "$support" "${@:1:$#-1}" "include \"table\"; ${*: -1} | row"
}
