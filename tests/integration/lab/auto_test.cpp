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

TEST(AutoInTheLab, MovesToBbrWhereLossComesWithoutQueueing) {
  if (!has_bbr()) GTEST_SKIP() << "bbr is not loaded: sudo modprobe tcp_bbr";
  EXPECT_THAT(after_upload("lossy", "3M"), HasSubstr("bbr"));
}

TEST(AutoInTheLab, KeepsCubicWhereAFullQueueDropsAndRemovesTheBulkMark) {
  EXPECT_THAT(after_upload("dsl", "3M"), testing::AllOf(HasSubstr("cubic"), Not(HasSubstr("tos:0x20"))));
}

}  // namespace
}  // namespace nagle::test
