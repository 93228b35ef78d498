#!/usr/bin/env bash
# Builds the source archive of the last commit, and packages from it, into build-packages/.
# usage: packaging/build.sh [deb] [arch] [rpm]
# The packages' maintainer is $PACKAGER, as in 'Name <address>'.
set -euo pipefail
cd "$(dirname "$0")/.."

for kind; do
  [[ $kind =~ ^(deb|arch|rpm)$ ]] || { echo "$0: unknown package '$kind'; use deb, arch or rpm" >&2 && exit 2; }
done

out=$PWD/build-packages
version=$(sed -n 's/^project(libnagle VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)
name=libnagle-$version
archive=$out/$name.tar.gz
export PACKAGER=${PACKAGER:-Unofficial libnagle build <nobody@example.org>}
mkdir -p "$out"
if [[ -e .git ]]; then
  SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
  git diff --quiet HEAD || echo "$0: changes that are not committed are left out" >&2
  git archive --prefix="$name/" --output="$archive" HEAD
else
  SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(stat --format=%Y CMakeLists.txt)}
  tar --create --gzip --file="$archive" --sort=name --exclude='./build*' --transform="s,^\.,$name,S" .
fi
export SOURCE_DATE_EPOCH

# The recipes hold @NAME@ in place of what is kept elsewhere.
fill_in() {
  local -A values=(
    [VERSION]=$version
    [MAINTAINER]=$PACKAGER
    [DATE]=$(date --utc --rfc-email --date="@$SOURCE_DATE_EPOCH")
    [DAY]=$(LC_ALL=C date --utc '+%a %b %d %Y' --date="@$SOURCE_DATE_EPOCH")
    [SHA256]=$(sha256sum <"$archive" | cut -c-64)
    [LICENSE]=$(sed -n '/^Permission/,$ { s/^$/./; s/^/ /p }' LICENSE)
    [TEST_DEPENDS]=$(scripts/install-deps.sh --list test | sed 's/$/ <!nocheck>,/; 2,$s/^/ /')
  )
  local file text key
  for file; do
    text=$(<"$file")
    for key in "${!values[@]}"; do text=${text//@$key@/"${values[$key]}"}; done
    printf '%s\n' "$text" >"$file"
  done
}

# Only the system's own package manager can tell whether the build's dependencies are installed.
unless_native() { [[ $(. /etc/os-release && echo "$ID ${ID_LIKE-}") =~ $1 ]] || echo --nodeps; }

build_deb() {
  mv "$source/packaging/debian" "$source"
  fill_in "$source"/debian/{changelog,control,copyright}
  (cd "$source" && dpkg-buildpackage --no-sign)
  mv "$work"/libnagle[_-]*.{deb,dsc,tar.xz,changes,buildinfo} "$out"
}

build_arch() {
  cp "$source"/packaging/arch/* "$archive" "$work"
  fill_in "$work/PKGBUILD"
  cp "$work"/{PKGBUILD,libnagle.install} "$out"
  local as_user=()
  if ((EUID == 0)); then # which makepkg refuses
    chown -R nobody "$work"
    as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups env "HOME=$work")
  fi
  # shellcheck disable=SC2046
  (cd "$work" && PKGDEST=$work "${as_user[@]}" makepkg $(unless_native arch))
  cp "$work"/*.pkg.tar.* "$out"
}

build_rpm() {
  fill_in "$source/packaging/rpm/libnagle.spec"
  # shellcheck disable=SC2046
  rpmbuild -ba $(unless_native 'fedora|rhel|suse') --define "_topdir $work" --define "_sourcedir $out" \
    "$source/packaging/rpm/libnagle.spec"
  mv "$work"/RPMS/*/*.rpm "$work"/SRPMS/*.rpm "$out"
}

for kind; do
  work=$(mktemp --directory)
  trap 'rm -rf "$work"' EXIT
  source=$work/$name
  tar --extract --file="$archive" --directory="$work"
  "build_$kind" >&2
  rm -rf "$work"
done
find "$out" -maxdepth 1 -type f \( -name '*.deb' -o -name '*.rpm' -o -name '*.tar.*' \)
