// The layers that `nagle attach` lays over a job's policy.
#include "live/amendments.hpp"

#include <gmock/gmock.h>

#include "launch/preload.hpp"
#include "support/failure.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string policy_after(const std::string& start, std::initializer_list<const char*> changes) {
  Policy base;
  EXPECT_FALSE(base.add_string(start, "-p"));
  Amendments amendments;
  for (const char* change : changes) amendments.add(change);
  Policy layers;
  EXPECT_FALSE(add_changes(amendments.text(), layers));
  Resolution resolution = base.resolve({});
  layers.amend(resolution);
  return print_settings(resolution.settings).c_str();
}

TEST(Amendments, EachIsTheStrongestLayerAndLeavesOtherKeys) {
  EXPECT_EQ(policy_after("auto,upload=4Mbit", {"upload=20Mbit", "congestion=bbr"}),
            "auto,congestion=bbr,upload=20Mbit");
  EXPECT_EQ(policy_after("auto,upload=4Mbit", {"background", "auto"}), "auto,upload=4Mbit");
  EXPECT_EQ(policy_after("background", {"auto"}), "auto");
  EXPECT_EQ(policy_after("auto,upload=4Mbit", {"mark=1", "off", "lossy"}), "tos=none,congestion=bbr");
}

TEST(Amendments, DoNotPileUp) {
  Amendments amendments;
  amendments.add("congestion=bbr");
  for (int rate = 1; rate < 1000; ++rate) amendments.add(fmt::format("background\nupload={}Mbit\nauto", rate));
  EXPECT_THAT(amendments.layers(), ElementsAre("congestion=bbr", "upload=999Mbit", "auto"));
}

TEST(Amendments, AMistakeChangesNothing) {
  Amendments amendments;
  amendments.add("upload=4Mbit");
  EXPECT_THROW(amendments.add("upload=8Mbit\nuplaod=1"), WrongCall);
  EXPECT_THROW(amendments.add("upload=8Mbit" + std::string(3000, ',')), WrongCall);
  EXPECT_THAT(amendments.layers(), ElementsAre("upload=4Mbit"));
}

TEST(Amendments, NameWhatOpenConnectionsWillNotGet) {
  EXPECT_THAT(
      explain_late_keys(parse_alone("congestion=bbr,upload=1Mbit"), parse_alone("mss=1200,tos=ef,idle_timeout=1s")),
      ElementsAre(HasSubstr("keep congestion=bbr"), HasSubstr("mss comes too late")));
}

TEST(SharePage, APlaceThatIsGivenUpServesAnotherTotal) {
  SharePage page{};
  const Time start{1h};
  for (TotalId total = 1; total < 1000; ++total) {
    page.publish(total, Share{100, 50}, start);
    ASSERT_TRUE(page.find(total, start)) << total;
    page.publish(total, std::nullopt, start);
  }
}

}  // namespace
}  // namespace nagle
