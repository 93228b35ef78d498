// What the commands say of bbr where it is a module. A mount namespace shows them such a machine.
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class BbrAsAModule : public testing::Test, public Scratch {
 protected:
  void SetUp() override {
    if (sh("unshare -rm true && grep -qw bbr /proc/sys/net/ipv4/tcp_allowed_congestion_control").status != 0) {
      GTEST_SKIP() << "this needs user namespaces, and bbr in the real kernel";
    }
  }

  [[nodiscard]] Result with_loaded(const std::string& algorithms, const std::string& script) const {
    write("available", algorithms + '\n');
    write("default", "cubic\n");
    write("module/tcp_bbr/initstate", "live\n");
    write("script", R"sh(set -e
      mount --bind available /proc/sys/net/ipv4/tcp_available_congestion_control
      mount --bind default /proc/sys/net/ipv4/tcp_congestion_control
      mount --bind module /sys/module
      for folder in {/etc,/usr/local/lib,/usr/lib}; do
        if [[ -d $folder/modules-load.d ]]; then mount -t tmpfs none $folder/modules-load.d; fi
      done
      mkdir -p etc; mount --bind etc /etc
    )sh" + script);
    return sh("unshare -rm bash script");
  }

  const std::string remedy = "sudo modprobe tcp_bbr && echo tcp_bbr | sudo tee /etc/modules-load.d/tcp_bbr.conf";
};

TEST_F(BbrAsAModule, CheckReportsThatItIsMissingAndNeverAsksTheKernelForIt) {
  const std::string check = "strace -o calls -e trace=setsockopt nagle check -p lossy";
  const Result result = with_loaded("reno cubic", check);
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.err, AllOf(HasSubstr("congestion=bbr is refused"), HasSubstr(remedy)));
  EXPECT_THAT(read("calls"), Not(HasSubstr("TCP_CONGESTION")));

  EXPECT_EQ(with_loaded("reno cubic bbr", check).status, 0);
  EXPECT_THAT(read("calls"), HasSubstr("TCP_CONGESTION"));
}

TEST_F(BbrAsAModule, CheckSaysThatAutoNeedsItUnlessThePolicyChoosesForItself) {
  EXPECT_THAT(with_loaded("reno cubic", "nagle check -p auto").out, HasSubstr(remedy));
  EXPECT_THAT(with_loaded("reno cubic", "nagle check -p auto,congestion=keep").out, Not(HasSubstr("bbr")));
}

TEST_F(BbrAsAModule, CheckWarnsUntilSomethingLoadsItAtBoot) {
  EXPECT_THAT(with_loaded("reno cubic bbr", "nagle check -p lossy").err, AllOf(HasSubstr("reboot"), HasSubstr(remedy)));
  write("etc/modules-load.d/tcp_bbr.conf", "tcp_bbr\n");
  EXPECT_EQ(with_loaded("reno cubic bbr", "nagle check -p lossy").err, "");
}

TEST_F(BbrAsAModule, TuneAndMeasureSayWhenTheirTrialHasLoadedIt) {
  for (const char* command : {"nagle tune --ssh 'false;:' host", "nagle measure --runs 1 -p lossy -- true"}) {
    EXPECT_THAT(with_loaded("reno cubic", command).err, AllOf(HasSubstr("has loaded it"), HasSubstr(remedy)));
    EXPECT_THAT(with_loaded("reno cubic bbr", command).err, Not(HasSubstr("has loaded it")));
  }
}

}  // namespace
}  // namespace nagle::test
