#!/usr/bin/env bash
# Runs the code blocks of docs/recipes.md. `packaging/try.sh recipes` calls it as root, with libnagle installed, on
# throwaway overlays and in mount, network and process namespaces of their own.
set -euo pipefail

if (($$ != 1)); then
  echo "$0: this rewrites /etc; run packaging/try.sh recipes instead" >&2
  exit 2
fi
source=$(realpath "$(dirname "$0")/..")
recipes=$(<"$source/docs/recipes.md")

# block HEADING [NUMBER]
block() {
  awk -v heading="## $1" -v wanted="${2:-1}" '
    /^## / { inside = $0 == heading }
    inside && /^```/ { fences++; next }
    inside && fences == 2 * wanted - 1' <<<"$recipes"
}

# expect_marking TOS NAME COMMAND...: ssh asks for 0x20, and the config below puts 0x28 in its place.
expect_marking() {
  : >/run/seen
  "${@:3}"
  local seen
  seen=$(grep -oE 'tos:[0-9a-fx]+' /run/seen | sort -u) || true
  [[ $seen == "tos:$1" ]] || { echo "FAILED: $2: wanted tos:$1, and saw '$seen'" >&2 && exit 1; }
  echo "recipe: $2"
}
works() { expect_marking 0x28 "$@"; }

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
printf '%s\n' 'UsePAM yes' 'IPQoS cs1' 'Subsystem sftp /usr/lib/openssh/sftp-server' >/etc/ssh/sshd_config
# watch dport|sport: the client's socket or the server's, at each login. The pause is for a supervisor to find it.
watch() { echo "sleep 0.2; ss -tn --tos state established $1 = :22 >>/run/seen" >/etc/ssh/sshrc; }
watch dport
/usr/sbin/sshd
# auto changes nothing on loopback, so this shows that a recipe has reached the socket.
echo 'tos = 0x28' >/etc/nagle.conf.d/00-probe.conf

expect_marking 0x20 'none, as a control' borg init --encryption=none ssh://backup/./repo

mkdir -p .config/rclone
printf '%s\n' '[backup]' 'type = sftp' 'host = backup' 'key_file = /root/.ssh/id_ed25519' >.config/rclone/rclone.conf
works rclone bash -ec "$(block 'rclone and restic' 1); cmp /srv/file mirror/file; rm -r mirror"

restic_once() {
  export RESTIC_PASSWORD=secret
  restic --quiet --repo restic init
  rclone serve restic --addr 127.0.0.1:8000 restic &
  local server=$!
  until ss -Htln sport = :8000 | grep -q .; do sleep 0.1; done
  bash -ec "$(block 'rclone and restic' 2)" &
  while kill -0 $! 2>/dev/null; do ss -Htn --tos dport = :8000 | grep -v 'tos:0 ' >>/run/seen || sleep 0.01; done
  wait $!
  kill $server
  restic --quiet --repo restic dump latest /srv/file | cmp /srv/file
}
works restic restic_once

block 'A backup in the background' 2 >/etc/nagle.conf.d/backup.conf
works 'a backup in the background' bash -ec "$(block 'A backup in the background')"
nagle -v ssh backup true 2>&1 | grep -q 'uploads to 50Mbit'
rm /etc/nagle.conf.d/backup.conf

units=/etc/systemd/system
mkdir $units/backup.service.d
block 'A systemd service' >$units/backup.service.d/nagle.conf
block 'A borg timer' 1 >$units/backup.service
block 'A borg timer' 2 >$units/backup.timer
complaints=$(systemd-analyze verify backup.service backup.timer 2>&1)
[[ $complaints != *backup* ]] || { echo "FAILED: $complaints" >&2 && exit 1; }
read -ra words <<<"$(sed -n 's/^Environment=//p' $units/backup.service.d/nagle.conf)"
works "a service's environment, without systemd" env "${words[@]}" ssh backup true
read -ra words <<<"$(sed -n 's/^ExecStart=//p' $units/backup.service | xargs)"
works "a timer's command, without systemd" env "${words[@]}"

cron_once() {
  block cron | sed 's/^30 2/* */' >/etc/cron.d/mirror
  cron -f &
  timeout 90 bash -c 'until [[ -e mirror/file ]]; do sleep 1; done'
  kill $!
}
works cron cron_once
# ssh waits for the file before it starts, so the backup is still there for each line.
nagle borg create --rsh "sh -c 'until [ -e /run/paced ]; do sleep 0.1; done; exec ssh \"\$@\"' ssh" ssh://backup/./repo::paced /srv &
sleep 1
paces=$(block 'Slow by day, fast by night' | sed 's/.* root //; s/ >.*//' | sh)
[[ $paces == *after*upload=4Mbit*after*upload=none* ]] || { echo "FAILED: slow by day: $paces" >&2 && exit 1; }
touch /run/paced
works 'slow by day, fast by night' wait $!
works 'a history' bash -ec "$(block 'A history of a nightly job' 1)"
bash -ec "$(block 'A history of a nightly job' 2)" | grep -q 'status 0'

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
works git bash -ec "cd clone; $(block git 1)"
works "git's sshCommand" bash -ec "cd clone; $(block git 2)"

works sshfs bash -ec "$(block sshfs); cmp /srv/file /mnt/mirror/file; umount /mnt"

expect_marking 0x20 'sudo drops LD_PRELOAD' env LD_PRELOAD=libnagle.so sudo ssh backup true
works sudo bash -ec "$(block sudo)"

watch sport
restore=(rsync -a backup:mirror/ restored/)
expect_marking 0x20 'a restore, as a control' "${restore[@]}"
works 'a restore, without systemd' bash -ec "$(block 'A restore' 2)"$'\n"$@"; kill $!' - "${restore[@]}"
# --now needs a running systemd, so the script starts what the command has enabled.
bash -ec "$(block 'A restore' 1 | sed 's/ --now//')"
TMPDIR=/run "$source/tests/support/systemd-unit.sh" $units/ssh.service.wants/nagle@ssh.service ssh "$(</run/sshd.pid)" &
works "a restore, by the unit's command" "${restore[@]}"
kill $!
systemctl disable nagle@ssh
watch dport

rm /etc/nagle.conf.d/00-probe.conf
block 'A fleet' 1 >/etc/nagle.conf.d/50-backup.conf
expect_marking 0 'a fleet' bash -ec "$(block 'A fleet' 2)"
expect_marking 0x20 "a fleet's other hosts" nagle ssh localhost true
