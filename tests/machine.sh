#!/usr/bin/env bash
# Boots Debian 12 under qemu, with its own kernel and systemd and no network card. There it installs the Debian package of
# the last commit, tries it as a user would, and purges it. It needs Debian 12 on x86-64, to build that package.
# usage: [PACKAGE=FILE.deb] [ONLY=WORD] tests/machine.sh [6.1] [6.12]   (default: both, side by side, in half an hour)
# ONLY picks the tests that have WORD in their names. The disk and each kernel's log stay in build-machine/.
set -euo pipefail
cd "$(dirname "$0")/.."

(($# > 0)) || set -- 6.1 6.12
for kernel; do
  [[ $kernel =~ ^6\.(1|12)$ ]] || { echo "$0: unknown kernel '$kernel'; use 6.1 or 6.12" >&2 && exit 2; }
done
[[ ${ONLY-} =~ ^[[:alnum:]_]*$ ]] || { echo "$0: ONLY takes one word" >&2 && exit 2; }
readonly out=build-machine
PATH=$PATH:/usr/sbin:/sbin
scripts/install-deps.sh machine
mkdir -p $out

if [[ -z ${PACKAGE-} ]]; then
  scripts/install-deps.sh build packaging
  DEB_BUILD_OPTIONS=nocheck packaging/build.sh deb >/dev/null
  PACKAGE=build-packages/libnagle_$(sed -n 's/^project(libnagle VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)_amd64.deb
fi
[[ $PACKAGE -ef $out/libnagle.deb ]] || cp "$PACKAGE" $out/libnagle.deb

scripts/install-deps.sh build test
scripts/build.sh -DBUILD_TESTING=ON library_tests command_tests
pwd -P >$out/source-path

[[ $out/disk.ext2 -nt tests/machine/make-disk.sh ]] || tests/machine/make-disk.sh $out

# With -icount the machine's clock counts its instructions, one to the nanosecond, and skips idle time. So rates and delays
# in it depend neither on the speed of the emulation nor on the load of this machine. A wait for a disk would be skipped
# too, so the disk is persistent memory. Its mapping is private, which leaves the file as it was. Mitigations and
# random addresses are off only because they slow the emulator.
boot() {
  local image=("$out/boot/vmlinuz-$1".*)
  timeout --foreground 1h qemu-system-x86_64 -icount shift=0,sleep=off -rtc clock=vm -m 1G,slots=1,maxmem=8G \
    -machine nvdimm=on -object memory-backend-file,id=disk,mem-path=$out/disk.ext2,size=4G,share=off -device nvdimm,memdev=disk \
    -nodefaults -display none -serial stdio -device virtio-rng-pci \
    -virtfs local,path=.,mount_tag=source,security_model=none,readonly=on,multidevs=remap \
    -kernel "${image[0]}" -initrd "${image[0]/vmlinuz/initrd.img}" \
    -append "root=/dev/pmem0 rw rootfstype=ext4 console=ttyS0 quiet mitigations=off norandmaps systemd.setenv=ONLY=${ONLY-}" \
    </dev/null | tee "$out/$1.log" | sed --unbuffered "s/\r//g; s/^/$1: /"
}

for kernel; do boot "$kernel" & done
wait
for kernel; do
  grep -q '^All passed' "$out/$kernel.log" || { echo "$0: failed under Linux $kernel; see $out/$kernel.log" >&2 && exit 1; }
done
