#!/usr/bin/env bash
# Makes FOLDER/disk.ext2, a Debian 12 without libnagle that runs boot.sh at each boot, and copies its kernels to FOLDER/boot.
# usage: make-disk.sh FOLDER
# shellcheck disable=SC2016  # mmdebstrap gives each hook the new system's root as $1
set -euo pipefail
out=$1

packages=(
  linux-image-amd64 linux-image-6.12-amd64 systemd-sysv udev dbus libpam-systemd kmod sudo procps man-db
  openssh-server openssh-client rsync borgbackup rclone socat curl strace iproute2 ethtool iputils-ping python3-pytest
  libfmt9 libmnl0 # the package's dependencies, which the machine cannot fetch
)

export MACHINE_TEST_UNIT='[Unit]
After=multi-user.target
SuccessAction=reboot
FailureAction=poweroff
[Service]
Type=oneshot
ExecStart=mount --mkdir -t 9p -o ro,trans=virtio,cache=loose,msize=512000 source /source
ExecStart=/source/tests/machine/boot.sh
StandardOutput=tty
[Install]
WantedBy=multi-user.target'

rm -rf "${out:?}/boot" "$out/disk.ext2"
mmdebstrap --variant=apt --include="${packages[*]}" \
  --essential-hook='mkdir -p "$1"/usr/share/initramfs-tools/modules.d "$1"/etc/initramfs-tools/conf.d' \
  --essential-hook='echo MODULES=list >"$1/etc/initramfs-tools/conf.d/machine"' \
  --essential-hook='printf "%s\n" nfit nd_pmem ext4 crc32c_generic >"$1/usr/share/initramfs-tools/modules.d/machine"' \
  --customize-hook='echo "$MACHINE_TEST_UNIT" >"$1/etc/systemd/system/machine-test.service"' \
  --customize-hook='chroot "$1" sh -ec "systemctl enable machine-test; systemctl mask serial-getty@ttyS0"' \
  --customize-hook='echo machine >"$1/etc/hostname"; : >"$1/etc/resolv.conf"' \
  --customize-hook='chroot "$1" useradd --create-home --shell /bin/bash user' \
  --customize-hook="copy-out /boot $out" \
  bookworm "$out/new.ext2"
e2fsck -fp "$out/new.ext2" || (($? == 1))
resize2fs "$out/new.ext2" 4G
mv "$out/new.ext2" "$out/disk.ext2"
