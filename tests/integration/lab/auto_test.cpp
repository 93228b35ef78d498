// profile=auto on emulated paths, as the kernel reports it from outside.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// The kernel's account of ssh's connection, once the far end has read all of an upload.
std::string after_upload(const std::string& link, const std::string& size) {
  const Scratch scratch;
  scratch.write("upload", fmt::format(R"sh(
    mkfifo arrived seen
    {{ read -r <arrived; ss -Hti --tos state established; echo >seen; }} &
    head -c {} /dev/urandom | nagle run -p auto -- ssh -o IPQoS=cs1 lab "cd $PWD; cat >/dev/null; echo >arrived; read _ <seen")sh",
                                      size));
  const Result result = scratch.sh("nagle lab --link " + link + " -- bash upload");
  EXPECT_EQ(result.status, 0) << result;
  return result.out;
}

bool has_bbr() { return Scratch().sh("grep -qw bbr /proc/sys/net/ipv4/tcp_available_congestion_control").status == 0; }

TEST(AutoInTheLab, LooksAtThePathDuringOneLongWrite) {
  if (!has_bbr()) GTEST_SKIP() << "bbr is not loaded: sudo modprobe tcp_bbr";
  const Scratch scratch;
  scratch.write("send.py", R"py(
import hashlib, os, socket
data = os.urandom(3 << 20)
peer = socket.create_connection(("lab", 7000))
assert peer.send(data) == len(data)
print(peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 3).decode())
peer.shutdown(socket.SHUT_WR)
assert peer.makefile().read().split()[0] == hashlib.sha256(data).hexdigest())py");
  const Result result = scratch.sh(
      "nagle lab --link lossy --far 'socat -t 30 TCP4-LISTEN:7000 EXEC:sha256sum' -- nagle run -p auto -- python3 "
      "send.py");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_EQ(result.out, "bbr\n");
}

TEST(AutoInTheLab, ALongWriteStaysOneCallWhereItsPiecesCouldBeToldApart) {
  const Scratch scratch;
  scratch.write("send.py", R"py(
import ctypes, os, socket, sys, threading
peer = socket.create_connection(("lab", 7000))
peer.send(b"x")
if sys.argv[1] == "threads":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    peer.send(bytes(300000))
elif sys.argv[1] == "file":
    libc = ctypes.CDLL("libc.so.6")  # whose own functions pass no hook
    libc.dup2(os.open("file", os.O_WRONLY | os.O_CREAT), peer.fileno())
    os.write(peer.fileno(), bytes(300000))
else:
    peer.send(bytes(300000)))py");
  const Result result = scratch.sh(R"sh(
    nagle lab --link dsl --far 'socat -u TCP4-LISTEN:7000,fork /dev/null' -- bash -c '
      for case in alone threads file; do
        strace -o calls -e sendto,write nagle run -p auto -- python3 send.py $case
        grep -c ", 300000.* = 300000" calls
      done'
    wc -c <file)sh");
  EXPECT_EQ(result.out, "0\n1\n1\n300000\n") << result;
}

TEST(AutoInTheLab, KeepsSshsUnsentQueueShort) {
  const Scratch scratch;
  const Result result = scratch.sh(
      "head -c 2M /dev/zero | NAGLE_LOG=stderr nagle lab --link dsl -- nagle run -p auto -- ssh lab 'cat >/dev/null'");
  EXPECT_THAT(result.err,
              testing::AllOf(HasSubstr("notsent_lowat: set 16K, granted 16K"), Not(HasSubstr("without reading"))));
}

TEST(AutoInTheLab, MovesToBbrWhereLossComesWithoutQueueing) {
  if (!has_bbr()) GTEST_SKIP() << "bbr is not loaded: sudo modprobe tcp_bbr";
  EXPECT_THAT(after_upload("lossy", "3M"), HasSubstr("bbr"));
}

TEST(AutoInTheLab, KeepsCubicWhereAFullQueueDropsAndRemovesTheBulkMark) {
  EXPECT_THAT(after_upload("dsl", "3M"), testing::AllOf(HasSubstr("cubic"), Not(HasSubstr("tos:0x20"))));
}

}  // namespace
}  // namespace nagle::test
