#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing for each GROUP. Elsewhere it names them,
# as --list does everywhere.
set -euo pipefail

usage() {
  echo "usage: $0 [--list] GROUP...   (build, demo, test, lint, slow, bench, programs, fuzz, packaging, recipes, cross, machine)" >&2
  exit 2
}

packages_of() {
  case $1 in
    build) echo g++ cmake ninja-build pkg-config libfmt-dev libcli11-dev nlohmann-json3-dev libmnl-dev ;;
    demo) echo openssh-server openssh-client rsync borgbackup iperf3 netcat-openbsd iproute2 rclone iputils-ping ;;
    test)
      packages_of demo
      echo libgtest-dev libgmock-dev socat curl strace python3 git libjemalloc2 man-db bash-completion zsh fish
      echo restic systemd wget tmux iputils-ping dropbear-bin musl-tools python3-grpcio
      echo aria2 nginx-light python3-paramiko postgresql mariadb-server-core mariadb-client jq
      ;;
    lint) echo clang-format clang-tidy shellcheck python3 flake8 mypy git libbenchmark-dev ;;
    slow) echo redis-server nodejs default-jdk-headless "libpython$(python_version)-testsuite" ;;
    bench) echo valgrind libbenchmark-dev stunnel4 websockify jq rclone restic git trickle iputils-ping ;;
    programs)
      echo nginx-light wrk redis-server memcached postgresql nodejs default-jdk-headless python3 curl socat git strace
      echo openssh-server openssh-client iproute2
      ;;
    packaging)
      echo build-essential debhelper lintian fakeroot rpm makepkg pacman-package-manager libarchive-tools zstd git
      packages_of test
      ;;
    recipes) echo borgmatic cron sshfs sudo systemd ;;
    fuzz) echo clang libclang-rt-dev ;;
    cross) echo g++-aarch64-linux-gnu g++-arm-linux-gnueabihf g++-i686-linux-gnu qemu-user clang ;;
    machine) echo qemu-system-x86 mmdebstrap genext2fs e2fsprogs uidmap ;;
    *)
      echo "$0: unknown group '$1'" >&2
      usage
      ;;
  esac
}

# The distribution's own Python, whether or not it is installed yet.
python_version() {
  { /usr/bin/python3 --version || apt-cache show python3 | grep '^Version:'; } 2>/dev/null |
    grep -oE -m1 '3\.[0-9]+' | head -n1
}

installed_packages() {
  dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u
}

# Debian starts a server as it installs it, and enables it at boot. The tests run throwaway ones of their own, so
# nothing may start (policy-rc.d answers 101), and the servers that are new are then disabled.
readonly policy=/usr/sbin/policy-rc.d
readonly servers='^(openssh-server|nginx.*|redis-server|memcached|postgresql.*|stunnel4|iperf3|rsync)$'

disable_new_servers() {
  local package file
  for package in $(comm -13 <(echo "$before") <(installed_packages) | grep -E "$servers"); do
    for file in $(dpkg-query --listfiles "$package"); do
      case $file in
        *@.*) ;;
        /etc/init.d/*) update-rc.d "${file##*/}" disable ;;
        */systemd/system/*.service | */systemd/system/*.socket | */systemd/system/*.target)
          if command -v systemctl; then systemctl disable "${file##*/}"; else deb-systemd-helper disable "${file##*/}"; fi
          ;;
      esac >/dev/null 2>&1 || echo "$0: could not disable ${file##*/}; it may start at the next boot" >&2
    done
  done
}

finish() {
  DPKG_MAINTSCRIPT_PACKAGE=libnagle disable_new_servers
  rm -f "$policy"
  if [[ -e $policy.before-libnagle || -L $policy.before-libnagle ]]; then mv "$policy.before-libnagle" "$policy"; fi
}

install_as_root() {
  exec 9</usr/sbin
  flock 9 # two of these at once would each take the other's policy-rc.d for the user's
  before=$(installed_packages)
  if [[ -e $policy || -L $policy ]]; then mv --no-clobber "$policy" "$policy.before-libnagle"; fi
  trap finish EXIT
  printf '#!/bin/sh\nexit 101\n' >"$policy"
  chmod 755 "$policy"
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
  local apt=(apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0)
  "${apt[@]}" update 9<&- || echo "$0: could not refresh the package lists; trying with the old ones" >&2
  "${apt[@]}" install --yes --no-install-recommends "$@" </dev/null >/dev/null 9<&-
}

list=
if [[ ${1-} == --list ]]; then list=yes && shift; fi
(($# > 0)) || usage
wanted=$(for group; do packages_of "$group"; done | tr ' ' '\n' | sort -u)
if [[ -n $list ]]; then echo "$wanted" && exit; fi

# It goes into the source tree, so it comes before sudo. A failure leaves only the tests that need it to fail.
if [[ " $* " == *" slow "* ]]; then
  "$(dirname "$0")/fetch-openssh.sh" || echo "$0: could not fetch a current OpenSSH" >&2
fi

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
  echo "Not Debian or Ubuntu, so nothing is installed. You need this system's equivalents of: ${wanted//$'\n'/ }" >&2
  exit 0
fi

mapfile -t missing < <(comm -23 <(echo "$wanted") <(installed_packages))
((${#missing[@]} > 0)) || exit 0

if ((EUID == 0)); then
  echo "Installing: ${missing[*]}" >&2
  install_as_root "${missing[@]}"
elif command -v sudo >/dev/null; then
  echo "Asking sudo to install: ${missing[*]}" >&2
  exec sudo -- "$BASH" "$0" "$@"
else
  echo "Missing: ${missing[*]}. There is no sudo here, so run this as root: $0 $*" >&2
  exit 1
fi
