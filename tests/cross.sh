#!/usr/bin/env bash
# Builds the library and the tests' host programs for other machines and with clang, and runs the option and
# coalescing tests against each. 32-bit hosts are tried with both widths of time_t.
# usage: tests/cross.sh [aarch64] [armhf] [armv6] [i386] [clang]   (default: all)
set -euo pipefail
cd "$(dirname "$0")/.."

(($# > 0)) || set -- aarch64 armhf armv6 i386 clang
for target; do
  [[ $target =~ ^(aarch64|armhf|armv6|i386|clang)$ ]] || { echo "$0: unknown target '$target'" >&2 && exit 2; }
done
scripts/install-deps.sh build test cross
scripts/build.sh -DBUILD_TESTING=ON library_tests

readonly time32='-U_TIME_BITS -U_FILE_OFFSET_BITS' time64='-D_TIME_BITS=64 -D_FILE_OFFSET_BITS=64'

# try NAME HOST_FLAGS EMULATOR CMAKE_OPTION...
try() {
  local build=$PWD/build-cross/$1
  cmake -S . -B "$build" -G Ninja --log-level=WARNING -DNAGLE_HARNESS=OFF -DNAGLE_WERROR=ON \
    -DNAGLE_HOST_FLAGS="$2" "${@:4}" >/dev/null
  cmake --build "$build" --parallel "$(nproc)"
  echo "== $1 $2"
  local suites='Options*:Coalescing*'
  # qemu passes neither the NativeOptions nor the ioctl SIOCOUTQNSD on to the kernel, and cuts TCP_INFO short.
  local native_only=Coalescing.SendsWhenTheSizeIsReached/cork:CoalescingInProcess.FillsWholeSegments
  if [[ -z $3 ]]; then suites+=':NativeOptions*'; else suites+=-$native_only; fi
  NAGLE_TEST_TARGET=$build NAGLE_TEST_EMULATOR=$3 build/tests/library_tests --gtest_brief=1 --gtest_filter="$suites" ||
    failed+=("$1 $2")
}

# try_cross NAME TRIPLET EMULATOR HOST_FLAGS...
try_cross() {
  local flags
  for flags in "${@:4}"; do
    try "$1" "$flags" "$3" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_C_COMPILER="$2-gcc" -DCMAKE_CXX_COMPILER="$2-g++"
  done
}

failed=()
for target; do
  case $target in
    aarch64) try_cross aarch64 aarch64-linux-gnu 'qemu-aarch64 -L /usr/aarch64-linux-gnu' '' ;;
    armhf) try_cross armhf arm-linux-gnueabihf 'qemu-arm -L /usr/arm-linux-gnueabihf' "$time32" "$time64" ;;
    armv6) # as 32-bit Raspberry Pi OS compiles
      CXXFLAGS='-march=armv6+fp -marm' try_cross armv6 arm-linux-gnueabihf 'qemu-arm -L /usr/arm-linux-gnueabihf' "$time32"
      ;;
    i386)
      # An x86-64 kernel runs these itself, which also tries the real 32-bit system calls.
      libc=/usr/i686-linux-gnu/lib
      emulator=
      $libc/ld-linux.so.2 --version >/dev/null 2>&1 || emulator=qemu-i386
      LDFLAGS=-Wl,--dynamic-linker=$libc/ld-linux.so.2,-rpath=$libc \
        try_cross i386 i686-linux-gnu "$emulator" "$time32" "$time64"
      ;;
    clang) try clang '' '' -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ ;;
  esac
done
if ((${#failed[@]} > 0)); then
  printf 'failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
