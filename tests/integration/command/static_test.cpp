// The static nagle, in a root directory that holds nothing else but /proc and a static program to act on.
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class StaticNagle : public testing::Test, public Scratch {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(build_path("static/nagle"))) GTEST_SKIP() << "configure with -DNAGLE_STATIC=ON";
    if (sh("unshare -rmn true").status != 0) GTEST_SKIP() << "this needs user namespaces";
  }

  /// `alone` runs a program of that root. `hold COMMAND...` starts one that runs hold_connection, whose pid is then
  /// $held, and `release` lets it print what it finds on its socket.
  [[nodiscard]] Result in_empty_root(const std::string& script) const {
    write("script", R"sh(set -e; PATH=$PATH:/usr/sbin:/sbin
      mkdir -p root/{bin,proc}; cp "$BUILD"/{static/nagle,tests/static/hold_connection} root/bin
      mount --rbind /proc root/proc; ip link set lo up
      alone() { chroot root "$@"; }
      hold() { mkfifo in out; "$@" <in >out & holder=$!; exec 3>in 4<out; read -r held <&4; }
      await_marking() { for _ in {1..500}; do ss -Htn --tos | grep -c "tos:$1" | grep -qx 2 && return; sleep 0.01; done; }
      release() { exec 3>&-; cat <&4; wait $holder; }
    )sh" + script);
    return sh("unshare -rmn bash script", {{"BUILD", build_path("")}});
  }
};

TEST_F(StaticNagle, StatusSeesAConnectionAndAttachChangesIt) {
  const Result result = in_empty_root(R"sh(
    hold alone hold_connection
    alone nagle status $held
    alone nagle attach -p tos=0x28,congestion=reno $held
    release)sh");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out,
              AllOf(ContainsRegex("hold_connection[^\n]*127.0.0.1"), HasSubstr("tos=40 carries=1 congestion=reno")));
}

TEST_F(StaticNagle, SupervisesACommand) {
  const Result result = in_empty_root("hold alone nagle -p tos=0x28 hold_connection; await_marking 0x28; release");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, HasSubstr("tos=40 carries=1"));
}

TEST_F(StaticNagle, FollowsAProcessUntilItEnds) {
  const Result result = in_empty_root(R"sh(
    hold alone hold_connection
    chroot root nagle attach --follow -p tos=0x28 $held 3>&- & follower=$!
    await_marking 0x28; release; wait $follower)sh");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, HasSubstr("tos=40 carries=1"));
}

TEST_F(StaticNagle, CheckResolvesANameWithoutLoadingAModule) {
  write("root/etc/nsswitch.conf", "hosts: mdns4 files\n");
  write("root/etc/hosts", "192.0.2.7 backup\n");
  write("root/etc/nagle.conf", "[match address=192.0.2.0/24]\ntos = ef\n");
  const Result result = in_empty_root("strace -o calls -e trace=openat chroot root nagle check --to backup:22");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, ContainsRegex("tos=ef +/etc/nagle.conf:2"));
  EXPECT_THAT(read("calls"), AllOf(HasSubstr("/etc/hosts"), Not(HasSubstr("libnss_"))));
}

TEST_F(StaticNagle, RunSaysThatItNeedsTheLibraryAndTakesNoneThatLiesBesideIt) {
  const Result result = in_empty_root("mkdir root/lib; cp $LIBNAGLE root/lib; alone nagle run -- nagle --version");
  EXPECT_EQ(result.status, 125) << result;
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, AllOf(HasSubstr("needs the library"), HasSubstr("`nagle CMD`")));
}

TEST_F(StaticNagle, TheLabMakesItsLinkWithoutLibmnl) {
  const Result result = sh(build_path("static/nagle") + " lab --link congestion=reno -- ssh lab ss -Hti");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, AllOf(HasSubstr("198.18.0.2:ssh"), HasSubstr(" reno ")));
}

}  // namespace
}  // namespace nagle::test
