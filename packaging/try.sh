#!/usr/bin/env bash
# On Debian or Ubuntu: builds each kind of package, then installs, uses and removes it. `source` does the same with
# `cmake --install`, from the source archive and from a clone, without a network, and compares the two byte for byte.
# `recipes` runs docs/recipes.md with the package that `deb` built.
# Installing needs root, and happens on throwaway overlays of /usr, /etc and /var: the machine stays as it was.
# usage: packaging/try.sh [deb] [arch] [rpm] [source] [recipes]   (default: all)
set -euo pipefail
cd "$(dirname "$0")/.."

out=$PWD/build-packages
PATH=$PATH:/usr/sbin:/sbin
version=$(sed -n 's/^project(libnagle VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)

fail() { echo "FAILED: $*" >&2 && exit 1; }

# expect TEXT COMMAND...
expect() {
  local output
  output=$("${@:2}" 2>&1) || fail "${*:2}: $output"
  [[ $output == *"$1"* ]] || fail "${*:2} did not print '$1': $output"
}

# ssh's own marking, as the kernel reports it while the connection is open.
marking() {
  # shellcheck disable=SC2016
  nagle lab -- env "$@" ssh -o IPQoS=cs1 -o PermitLocalCommand=yes -o LocalCommand='ss -tn --tos' lab true
}

use() (
  cd /
  export NAGLE_CONFIG=/dev/null
  expect "nagle $version" nagle --version
  expect 'tos:0x20' marking
  expect 'tos:0 ' marking LD_PRELOAD=libnagle.so
  expect 'borg ' nagle-borg --version
  for page in nagle nagle.conf libnagle; do expect "libnagle $version" man "$page"; done
)

# try_in_overlays KIND SCRATCH
try_in_overlays() {
  local folder
  mount -t tmpfs tmpfs "$2"
  for folder in usr etc var; do
    mkdir -p "$2"/{upper,work}/$folder
    mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$2/upper/$folder,workdir=$2/work/$folder" /$folder
  done
  # A package's scripts must not reach this machine's own systemd.
  if [[ -d /run/systemd ]]; then mount -t tmpfs tmpfs /run/systemd; fi
  mkdir -p /etc/nagle.conf.d "$2/database"
  echo 'profile = lossy' >/etc/nagle.conf.d/mine.conf
  case $1 in
    deb)
      printf 'path-include=/usr/share/%s/*\n' man doc >/etc/dpkg/dpkg.cfg.d/zz-docs # containers leave them out
      dpkg --install "$out/libnagle_${version}_"*.deb
      use
      systemctl enable nagle@ssh
      dpkg --purge libnagle
      ;;
    recipes)
      scripts/install-deps.sh recipes
      dpkg --install "$out/libnagle_${version}_"*.deb
      unshare --mount --net --pid --fork --mount-proc packaging/try-recipes.sh
      dpkg --purge libnagle
      ;;
    arch)
      local pacman=(pacman --config /dev/null --dbpath "$2/database" --noconfirm --nodeps --nodeps)
      "${pacman[@]}" --upgrade "$out/libnagle-$version-"*.pkg.tar.*
      use
      systemctl enable nagle@ssh
      "${pacman[@]}" --remove libnagle
      ;;
    rpm)
      local rpm=(rpm --dbpath "$2/database" --nodeps)
      "${rpm[@]}" --install "$out/libnagle-$version-"*".$(rpm --eval '%_arch').rpm"
      # An RPM system's loader searches that folder by itself.
      rpm --eval '%_libdir' >/etc/ld.so.conf.d/rpm.conf
      ldconfig
      use
      systemctl enable nagle@ssh
      "${rpm[@]}" --erase libnagle
      ;;
    source)
      cmake --install "$out/source/clone/build"
      mount -t tmpfs tmpfs "$out/source" # as if the checkout had been deleted
      use
      umount "$out/source"
      xargs --arg-file="$out/source/clone/build/install_manifest.txt" --delimiter='\n' rm
      rmdir /usr/local/{lib/nagle-filter,share/doc/libnagle/{commands,}}
      ;;
  esac
  local left
  left=$(cd "$2/upper" && find usr etc var -name '*nagle*' ! -name nagle.conf.d ! -path 'var/cache/man/*' ! -path '*.service.d/*')
  [[ -z $left ]] || fail "$1 left behind: $left"
  [[ -f /etc/nagle.conf.d/mine.conf ]] || fail "$1 removed the user's config"
}

build_from_source() {
  packaging/build.sh
  local work=$out/source tree
  rm -rf "$work"
  mkdir -p "$work/archive"
  tar --extract --file="$out/libnagle-$version.tar.gz" --directory="$work/archive" --strip-components=1
  git clone --quiet "file://$PWD" "$work/clone"
  for tree in archive clone; do
    cmake -S "$work/$tree" -B "$work/$tree/build" -G Ninja -DBUILD_TESTING=OFF
    unshare --map-current-user --net cmake --build "$work/$tree/build"
    DESTDIR=$work/$tree-staged cmake --install "$work/$tree/build"
  done
  diff --recursive --no-dereference "$work"/{archive,clone}-staged || fail "two builds differ"
}

if [[ ${1-} == --in-overlays ]]; then
  try_in_overlays "$2" "$3"
  exit
fi

(($# > 0)) || set -- deb arch rpm source recipes
scripts/install-deps.sh build packaging
as_root=()
((EUID == 0)) || as_root=(sudo)
scratch=$(mktemp --directory)
trap 'rmdir "$scratch"' EXIT
for kind; do
  case $kind in
    source) build_from_source ;;
    recipes) compgen -G "$out/libnagle_${version}_*.deb" || packaging/build.sh deb ;;
    *) packaging/build.sh "$kind" ;;
  esac >&2
  if [[ $kind == deb ]]; then lintian --display-info --fail-on error,warning "$out/libnagle_${version}_"*.changes; fi
  "${as_root[@]}" unshare --mount packaging/try.sh --in-overlays "$kind" "$scratch" >&2
  echo "$kind: passed"
done
