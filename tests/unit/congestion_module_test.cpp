#include <gmock/gmock.h>

#include "launch/congestion.hpp"

namespace nagle {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Optional;

const std::string kRemedy = "sudo modprobe tcp_bbr && echo tcp_bbr | sudo tee /etc/modules-load.d/tcp_bbr.conf";

CongestionModule loaded_by_hand(const std::string& boot_modules = "") {
  return {"bbr", "reno cubic bbr\n", "cubic\n", true, boot_modules};
}

TEST(CongestionModule, OneThatIsNotLoadedGetsTheLastingRemedy) {
  for (const char* available : {"reno cubic\n", "reno bbr2 cubic\n"}) {
    const CongestionModule bbr{.name = "bbr", .available = available, .boot_modules = "tcp_bbr\n"};
    EXPECT_FALSE(bbr.loaded());
    EXPECT_THAT(bbr.warning(), Optional(AllOf(HasSubstr("has not loaded bbr"), HasSubstr(kRemedy))));
  }
}

TEST(CongestionModule, OneThatNothingLoadsAtBootIsReportedWhileItStillWorks) {
  for (const char* lines : {"", "loop\n# tcp_bbr\n", "; tcp_bbr", "tcp_bbr2\n"}) {
    EXPECT_TRUE(loaded_by_hand(lines).loaded());
    EXPECT_THAT(loaded_by_hand(lines).warning(), Optional(AllOf(HasSubstr("reboot"), HasSubstr(kRemedy)))) << lines;
  }
}

TEST(CongestionModule, OneThatIsListedBuiltInOrTheDefaultLasts) {
  for (const char* lines : {"tcp_bbr", "# why\n  tcp_bbr \nloop\n", "tcp-bbr\n"}) {
    EXPECT_EQ(loaded_by_hand(lines).warning(), std::nullopt) << lines;
  }
  CongestionModule built_in = loaded_by_hand();
  built_in.is_module = false;
  EXPECT_EQ(built_in.warning(), std::nullopt);
  CongestionModule the_default = loaded_by_hand();
  the_default.in_use = "bbr\n";
  EXPECT_EQ(the_default.warning(), std::nullopt);
}

TEST(CongestionModule, AKernelThatShowsNoListIsNotAccused) {
  EXPECT_EQ(CongestionModule{"bbr"}.warning(), std::nullopt);
}

}  // namespace
}  // namespace nagle
