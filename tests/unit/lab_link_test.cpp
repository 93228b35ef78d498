#include <gmock/gmock.h>

#include "lab/link.hpp"
#include "support/failure.hpp"

namespace nagle::lab {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;

constexpr std::int64_t kMbit = 125'000;

std::string refusal_of(std::string_view text) {
  try {
    parse_schedule(text);
  } catch (const WrongCall& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Link, PresetsAreAsDocumented) {
  EXPECT_EQ(parse_link("lan"), (Link{.rate = 500 * kMbit, .rtt = 1ms, .queue = 1000}));
  EXPECT_EQ(parse_link("dsl"), (Link{.rate = 16 * kMbit, .rtt = 20ms, .queue = 100}));
  EXPECT_EQ(parse_link("wifi"), (Link{.rate = 40 * kMbit, .rtt = 4ms, .queue = 200, .packet_cost = 100us}));
  EXPECT_EQ(parse_link("wifi-qos"), (Link{.rate = 28 * kMbit, .rtt = 4ms, .queue = 200, .bulk_share = 0.13}));
  EXPECT_EQ(parse_link("lossy"), (Link{.rate = 100 * kMbit, .rtt = 40ms, .queue = 1000, .loss = 0.01}));
  EXPECT_EQ(parse_link("longfat"), (Link{.rate = 500 * kMbit, .rtt = 100ms, .queue = 5000}));
}

TEST(Link, EveryKeyCanBeSet) {
  EXPECT_EQ(parse_link("rate=2MB/s rtt=500us,loss=0.5%, queue=7,packet_cost=1ms,bulk_share=50%,sack=off,"
                       "congestion=Reno,seed=9,loss_burst=3,jitter=250us,police=1MB/s,police_burst=8K"),
            (Link{2'000'000, 500us, 7, 0.005, 1ms, 0.5, false, "reno", 9, 3, 250us, 1'000'000, 8192}));
}

TEST(Link, KeysOverrideThePresetWhereverItStands) {
  Link expected = parse_link("lossy");
  expected.rtt = 80ms;
  EXPECT_EQ(parse_link("lossy,rtt=80ms"), expected);
  EXPECT_EQ(parse_link("RTT=80ms,LOSSY"), expected);
}

TEST(Link, WithoutAPresetKeysChangeLan) { EXPECT_EQ(parse_link("loss=2%"), parse_link("lan,loss=2%")); }

TEST(Link, AMistypedWordGetsTheNearestValidOne) {
  EXPECT_THAT(refusal_of("losy"), AllOf(HasSubstr("--link"), HasSubstr("'losy'"), HasSubstr("'lossy'")));
  EXPECT_THAT(refusal_of("dsl,qeue=5"), AllOf(HasSubstr("'qeue'"), HasSubstr("'queue'")));
}

TEST(Link, TwoPresetsAreRefused) { EXPECT_THAT(refusal_of("dsl,wifi"), HasSubstr("two presets")); }

TEST(Link, AKeyWithoutAValueGetsAnExample) {
  EXPECT_THAT(refusal_of("rtt"), HasSubstr("rtt=40ms"));
  EXPECT_THAT(refusal_of("rtt="), HasSubstr("rtt=40ms"));
}

TEST(Link, KeysThatCannotHoldTogetherAreRefused) {
  EXPECT_THAT(refusal_of("dsl,jitter=11ms"), HasSubstr("half of rtt"));
  EXPECT_THAT(refusal_of("police_burst=8K"), HasSubstr("needs police="));
  EXPECT_THAT(refusal_of("loss_burst=4"), HasSubstr("loss=1%"));
  EXPECT_THAT(refusal_of("loss=70%,loss_burst=2"), HasSubstr("raise loss_burst"));
  EXPECT_EQ(refusal_of("jitter=20ms,loss_burst=4,lossy"), "accepted");
}

TEST(Link, EachChangeBuildsOnTheOneBefore) {
  const Schedule schedule = parse_schedule("dsl,mtu=1400,at=10s,rate=5Mbit,ipv6=dead,at=20s,loss=100%");
  EXPECT_EQ(schedule.first, parse_link("dsl,mtu=1400"));
  ASSERT_EQ(schedule.changes.size(), 2U);
  EXPECT_EQ(schedule.changes[0].at, 10s);
  EXPECT_EQ(schedule.changes[0].link, parse_link("dsl,mtu=1400,rate=5Mbit,ipv6=dead"));
  EXPECT_EQ(schedule.changes[1].at, 20s);
  EXPECT_EQ(schedule.changes[1].link, parse_link("dsl,mtu=1400,rate=5Mbit,ipv6=dead,loss=100%"));
}

TEST(Link, AChangeThatCannotBeMadeIsRefused) {
  for (const std::string key : {"sack=off", "congestion=reno", "seed=2"}) {
    EXPECT_THAT(refusal_of("at=1s," + key), HasSubstr(key.substr(0, key.find('=')) + " cannot change"));
  }
  EXPECT_THAT(refusal_of("at=1s,dsl"), HasSubstr("'dsl' must come before"));
  EXPECT_THAT(refusal_of("rate=5Mbit,at=1s"), HasSubstr("at=1s changes nothing"));
  EXPECT_THAT(refusal_of("at,rtt=1ms"), HasSubstr("at=10s"));
  EXPECT_THAT(refusal_of("at=2s,rtt=1ms,at=2s,rtt=2ms"), HasSubstr("'at=2s' is not later"));
  EXPECT_THAT(refusal_of("dsl,jitter=5ms,at=1s,rtt=4ms"), HasSubstr("half of rtt"));
}

TEST(Link, ALinkWithBurstsCanGoDeadAndRecover) {
  EXPECT_EQ(refusal_of("lossy,loss_burst=4,police=1Mbit,police_burst=8K,at=1s,loss=100%,at=2s,loss=0,police=none"),
            "accepted");
}

TEST(Link, ABadValueIsNamedWithItsKey) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"rate", "20"},   {"rate", "20Mbps"},    {"rate", "0Mbit"},    {"rtt", "40"},     {"rtt", "11s"},
      {"loss", "1"},    {"loss", "1,5%"},      {"loss", "101%"},     {"loss", "-1%"},   {"loss", "nan%"},
      {"loss", "inf%"}, {"loss_burst", "1"},   {"jitter", "2"},      {"police", "20"},  {"police_burst", "1K"},
      {"queue", "0"},   {"packet_cost", "2s"}, {"bulk_share", "0%"}, {"sack", "maybe"}, {"congestion", "../x"},
      {"seed", "x"},    {"mtu", "9000"},       {"mtu", "100"},       {"ipv6", "off"},   {"at", "10"}};
  for (const auto& [key, value] : mistakes) {
    EXPECT_THAT(refusal_of(fmt::format("{}={}", key, value)), HasSubstr(fmt::format("{}: '{}' ", key, value)));
  }
}

}  // namespace
}  // namespace nagle::lab
