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

TEST(AutoInTheLab, MovesToBbrWhereLossComesWithoutQueueing) {
  if (Scratch().sh("grep -qw bbr /proc/sys/net/ipv4/tcp_available_congestion_control").status != 0) {
    GTEST_SKIP() << "bbr is not loaded: sudo modprobe tcp_bbr";
  }
  EXPECT_THAT(after_upload("lossy", "3M"), HasSubstr("bbr"));
}

TEST(AutoInTheLab, KeepsCubicWhereAFullQueueDropsAndRemovesTheBulkMark) {
  EXPECT_THAT(after_upload("dsl", "3M"), testing::AllOf(HasSubstr("cubic"), Not(HasSubstr("tos:0x20"))));
}

}  // namespace
}  // namespace nagle::test
