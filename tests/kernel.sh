#!/usr/bin/env bash
# Boots the kernel of a Debian package in an emulated x86-64 machine without a network, and runs tests there. That
# machine sees this one's files, read-only. As on most users' machines, bbr is a module that is not loaded.
# usage: tests/kernel.sh linux-image-VERSION.deb [ctest's arguments]   (default: the options, check, attach and status)
set -euo pipefail

[[ -f ${1-} ]] || { echo "usage: $0 linux-image-VERSION.deb [ctest's arguments]" >&2 && exit 2; }
package=$(realpath "$1")
shift
(($# > 0)) || set -- -R 'Options|Coalescing|Messages|Auto\.|Check|Attach|Status' -E InLab # emulation is too slow for those
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
scripts/install-deps.sh build test kernel
scripts/build.sh -DBUILD_TESTING=ON
ctest --test-dir build --show-only >/dev/null # lists the tests while the build can still be written

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
dpkg-deb --extract "$package" "$work"
[[ -d $work/lib ]] || ln -s usr/lib "$work/lib"
release=$(ls "$work/lib/modules")
depmod --basedir "$work" "$release"

mkdir -p "$work"/initrd/{host,modules}
cp "$(command -v busybox)" "$work/initrd"
modprobe --dirname "$work" --set-version "$release" --show-depends --all virtio_pci 9pnet_virtio 9p tcp_diag veth |
  awk '$1 == "insmod" && !seen[$2]++ { printf "%03d %s\n", NR, $2 }' |
  while read -r place module; do cp "$module" "$work/initrd/modules/$place-${module##*/}"; done

# ctest writes its log beside the list of tests that it is given.
cat >"$work/initrd/tests" <<END
export PATH=/usr/sbin:/usr/bin TMPDIR=/run
ip link set lo up
ln -s /proc/self/fd /dev/fd
cd /run && echo 'subdirs("$PWD/build")' >CTestTestfile.cmake
uname -sr
ctest --output-on-failure --no-tests=error --parallel 2 ${*@Q} && echo 'All passed.'
END
cat >"$work/initrd/init" <<'END'
#!/busybox sh
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
for pair in proc:proc sysfs:sys devtmpfs:dev tmpfs:run; do /busybox mount -t "${pair%:*}" none "/host/${pair#*:}"; done
/busybox chroot /host /bin/bash -c "$(/busybox cat /tests)"
/busybox poweroff -f
END
chmod +x "$work/initrd/init"
(cd "$work/initrd" && find . | busybox cpio -o -H newc) >"$work/initrd.cpio"

qemu-system-x86_64 -smp 2 -m 2G -nic none -nographic -no-reboot -kernel "$work/boot/vmlinuz-$release" \
  -initrd "$work/initrd.cpio" -append 'console=ttyS0 quiet panic=-1' -vga none -monitor none \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap </dev/null | tee "$work/console"
grep -q '^All passed' "$work/console"
