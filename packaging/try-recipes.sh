#!/usr/bin/env bash
# Runs the code blocks of docs/recipes.md. `packaging/try.sh recipes` calls it as root, with libnagle installed, on
# throwaway overlays and in mount, network and process namespaces of their own.
set -euo pipefail

if (($$ != 1)); then
  echo "$0: this rewrites /etc; run packaging/try.sh recipes instead" >&2
  exit 2
fi
recipes=$(<"$(dirname "$0")/../docs/recipes.md")

# block HEADING [NUMBER]
block() {
  awk -v heading="## $1" -v wanted="${2:-1}" '
    /^## / { inside = $0 == heading }
    inside && /^```/ { fences++; next }
    inside && fences == 2 * wanted - 1' <<<"$recipes"
}

# expect_marking TOS NAME COMMAND...: ssh asks for 0x20, and every recipe's policy removes that.
expect_marking() {
  : >/run/seen
  "${@:3}"
  local seen
  seen=$(grep -oE 'tos:[0-9a-fx]+' /run/seen | sort -u) || true
  [[ $seen == "tos:$1" ]] || { echo "FAILED: $2: wanted tos:$1, and saw '$seen'" >&2 && exit 1; }
  echo "recipe: $2"
}
works() { expect_marking 0 "$@"; }

for folder in /root /run /srv /mnt /etc/cron.d /var/spool/cron /etc/ssh /etc/nagle.conf.d; do
  mount -t tmpfs -o mode=755 tmpfs $folder
done
export HOME=/root PATH=/usr/sbin:/usr/bin BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK=yes
unset "${!XDG_@}" "${!NAGLE_@}" "${!GIT_@}" SSH_AUTH_SOCK
cd
ip link set lo up
echo "127.0.0.1 localhost backup $HOSTNAME" >/etc/hosts
: >/etc/crontab
echo data >/srv/file

mkdir .ssh /run/sshd
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519
cp .ssh/id_ed25519.pub .ssh/authorized_keys
printf '%s\n' 'IPQoS cs1' 'StrictHostKeyChecking no' 'LogLevel error' >.ssh/config
printf '%s\n' 'UsePAM yes' 'Subsystem sftp /usr/lib/openssh/sftp-server' >/etc/ssh/sshd_config
echo 'ss -tn --tos state established dport = :22 >>/run/seen' >/etc/ssh/sshrc
/usr/sbin/sshd

expect_marking 0x20 'none, as a control' borg init --encryption=none ssh://backup/./repo

units=/etc/systemd/system
mkdir $units/backup.service.d
block 'A systemd service' >$units/backup.service.d/nagle.conf
block 'A borg timer' 1 >$units/backup.service
block 'A borg timer' 2 >$units/backup.timer
complaints=$(systemd-analyze verify backup.service backup.timer 2>&1)
[[ $complaints != *backup* ]] || { echo "FAILED: $complaints" >&2 && exit 1; }
read -ra words <<<"$(sed -n 's/^Environment=//p' $units/backup.service.d/nagle.conf)"
works "a service's environment, without systemd" env "${words[@]}" ssh backup true
read -ra words <<<"$(sed -n 's/^Environment=//p; s/^ExecStart=//p' $units/backup.service | xargs)"
works "a timer's command, without systemd" env "${words[@]}"

cron_once() {
  block cron | sed 's/^30 2/* */' >/etc/cron.d/mirror
  cron -f &
  timeout 90 bash -c 'until [[ -e mirror/file ]]; do sleep 1; done'
  kill $!
}
works cron cron_once

mkdir -p .config/borgmatic
config=.config/borgmatic/config.yaml
sources='source_directories: [/srv]'
if dpkg --compare-versions "$(borgmatic --version)" lt 1.8; then
  printf 'location:\n  %s\n  repositories: ["ssh://backup/./repo"]\n' "$sources" >$config
  ssh_command=$'storage:\n  '$(block borgmatic 2)
else
  printf '%s\nrepositories: [{path: "ssh://backup/./repo"}]\n' "$sources" >$config
  ssh_command=$(block borgmatic 2)
fi
works borgmatic bash -ec "$(block borgmatic 1)"
echo "$ssh_command" >>$config
works "borgmatic's ssh_command" borgmatic create

git init --quiet --bare --initial-branch=main remote.git
git clone --quiet backup:remote.git clone
git -C clone -c user.name=test -c user.email=test@example.org commit --quiet --allow-empty --message=first
works git bash -ec "cd clone; $(block git)"

works sshfs bash -ec "$(block sshfs); cmp /srv/file /mnt/mirror/file; umount /mnt"

expect_marking 0x20 'sudo drops LD_PRELOAD' env LD_PRELOAD=libnagle.so sudo ssh backup true
works sudo bash -ec "$(block sudo)"

block 'A fleet' 1 >/etc/nagle.conf.d/50-backup.conf
works 'a fleet' bash -ec "$(block 'A fleet' 2)"
expect_marking 0x20 "a fleet's other hosts" nagle-ssh localhost true
