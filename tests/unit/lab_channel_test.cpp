#include <gmock/gmock.h>

#include <map>
#include <set>

#include "lab/channel.hpp"
#include "lab/emulator.hpp"
#include "support/failure.hpp"
#include "support/shell.hpp"

namespace nagle::lab {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

constexpr Time kStart{1s};
constexpr std::uint8_t kCs1 = 0x20;

/// At 8 Mbit/s, a packet of this size takes 1 ms.
std::vector<std::uint8_t> packet(std::uint8_t tos = 0) {
  std::vector<std::uint8_t> bytes(1000);
  bytes[1] = tos;
  return bytes;
}

Channel channel_of(const std::string& keys, Way way = Way::up) {
  return {parse_link("rate=8Mbit,rtt=20ms,queue=100000," + keys), way};
}

/// When each packet comes out, in whole milliseconds from the start.
std::vector<std::int64_t> drain(Channel& channel) {
  std::vector<std::int64_t> times;
  while (const auto out = channel.take(kStart + 1h)) times.push_back((out->due - kStart) / 1ms);
  return times;
}

std::vector<std::int64_t> arrivals(Channel channel, int count, std::uint8_t tos = 0) {
  for (int index = 0; index < count; ++index) channel.put(packet(tos), kStart);
  return drain(channel);
}

TEST(Channel, APacketComesOutUnchangedAfterItsAirTimeAndHalfTheRoundTrip) {
  Channel channel = channel_of("");
  channel.put(packet(0x10), kStart);
  EXPECT_EQ(channel.next_event(), kStart + 11ms);
  EXPECT_FALSE(channel.take(kStart + 11ms - 1ns));
  EXPECT_EQ(channel.take(kStart + 11ms).value_or(Packet{}).bytes, packet(0x10));
  EXPECT_FALSE(channel.next_event());
}

TEST(Channel, ABurstIsSpreadOutToTheRate) { EXPECT_THAT(arrivals(channel_of(""), 3), ElementsAre(11, 12, 13)); }

TEST(Channel, IdleTimeIsNotSavedUp) {
  Channel channel = channel_of("");
  for (const auto time : {0ms, 100ms, 100ms}) channel.put(packet(), kStart + time);
  EXPECT_THAT(drain(channel), ElementsAre(11, 111, 112));
}

TEST(Channel, PacketCostAddsToEachPacket) {
  EXPECT_THAT(arrivals(channel_of("packet_cost=2ms"), 2), ElementsAre(13, 16));
}

TEST(Channel, AFullQueueDropsWhatComesUntilThereIsRoom) {
  Channel channel = channel_of("queue=2");
  for (const auto time : {0ms, 0ms, 0ms, 0ms, 0ms, 1ms, 1ms}) channel.put(packet(), kStart + time);
  EXPECT_THAT(drain(channel), ElementsAre(11, 12, 13, 14));
}

TEST(Channel, OnlyPacketsMarkedAsBulkAreHeldToTheirShare) {
  for (const int tos : {0x04, 0x08, 0x20, 0x22}) {
    EXPECT_THAT(arrivals(channel_of("bulk_share=10%"), 2, static_cast<std::uint8_t>(tos)), ElementsAre(21, 31)) << tos;
  }
  for (const int tos : {0x00, 0x02, 0x10, 0x48, 0xb8}) {
    EXPECT_THAT(arrivals(channel_of("bulk_share=10%"), 2, static_cast<std::uint8_t>(tos)), ElementsAre(11, 12)) << tos;
  }
  EXPECT_THAT(arrivals(channel_of(""), 2, kCs1), ElementsAre(11, 12));
}

TEST(Channel, AnUnmarkedPacketOvertakesMarkedOnes) {
  Channel channel = channel_of("bulk_share=10%");
  channel.put(packet(kCs1), kStart);
  channel.put(packet(), kStart);
  EXPECT_EQ(channel.take(kStart + 11ms).value_or(Packet{}).bytes, packet());
  EXPECT_THAT(drain(channel), ElementsAre(21));
}

TEST(Channel, PacketsAboveTheMtuVanish) {
  EXPECT_THAT(arrivals(channel_of("mtu=1000"), 1), ElementsAre(11));
  EXPECT_THAT(arrivals(channel_of("mtu=999"), 1), ElementsAre());
}

TEST(Channel, Ipv6HasItsOwnMarkAndItsOwnFault) {
  const auto marked_ipv6 = [](const std::string& keys) {
    std::vector<std::uint8_t> bytes = packet();
    bytes[0] = 0x60 | kCs1 >> 4;
    Channel channel = channel_of(keys);
    channel.put(bytes, kStart);
    return drain(channel);
  };
  EXPECT_THAT(marked_ipv6("bulk_share=10%"), ElementsAre(21));
  EXPECT_THAT(marked_ipv6("ipv4=dead"), ElementsAre(11));
  EXPECT_THAT(marked_ipv6("ipv6=dead"), ElementsAre());
  EXPECT_THAT(arrivals(channel_of("ipv6=dead"), 1), ElementsAre(11));
  EXPECT_THAT(arrivals(channel_of("ipv4=dead"), 1), ElementsAre());
}

TEST(Channel, AChangeReachesThePacketsThatWaitButNotThoseOnTheirWay) {
  const auto after = [](const std::string& keys) {
    Channel channel = channel_of("");
    for (int index = 0; index < 4; ++index) channel.put(packet(), kStart);
    channel.change(parse_link("rate=8Mbit,rtt=20ms," + keys), kStart + 1500us);
    return drain(channel);
  };
  EXPECT_THAT(after("rate=800kbit"), ElementsAre(11, 12, 22, 32));
  EXPECT_THAT(after("rtt=100ms"), ElementsAre(11, 52, 53, 54));
  EXPECT_THAT(after("loss=100%"), ElementsAre(11));
}

TEST(Channel, LosesTheShareAskedFor) {
  EXPECT_NEAR(static_cast<double>(arrivals(channel_of("loss=3%"), 20'000).size()), 19'400, 100);
  EXPECT_THAT(arrivals(channel_of("loss=100%"), 100), ElementsAre());
}

TEST(Channel, TheSeedAndTheDirectionDecideWhichPacketsAreLost) {
  const auto first = arrivals(channel_of("loss=20%,seed=1"), 200);
  EXPECT_EQ(arrivals(channel_of("loss=20%,seed=1"), 200), first);
  EXPECT_NE(arrivals(channel_of("loss=20%,seed=2"), 200), first);
  EXPECT_NE(arrivals(channel_of("loss=20%,seed=1", Way::down), 200), first);
}

TEST(Channel, LossInBurstsKeepsTheMeanLossAndHasTheMeanLength) {
  // Packet n comes out at 11 + n ms, so each gap is a burst.
  const auto times = arrivals(channel_of("loss=10%,loss_burst=5"), 50'000);
  double bursts = 0;
  for (std::size_t index = 1; index < times.size(); ++index) bursts += times[index] - times[index - 1] > 1 ? 1 : 0;
  const double lost = 50'000 - static_cast<double>(times.size());
  EXPECT_NEAR(lost, 5'000, 600);
  EXPECT_NEAR(lost / bursts, 5, 0.5);
}

TEST(Channel, APolicerPassesItsBurstAndThenItsRateWithoutDelay) {
  // The bucket holds two packets and gains one in 10 ms, however long it has been idle.
  Channel channel = channel_of("police=800kbit,police_burst=2000");
  for (const auto time : {0ms, 0ms, 0ms, 5ms, 11ms, 12ms, 500ms, 500ms, 500ms}) channel.put(packet(), kStart + time);
  EXPECT_THAT(drain(channel), ElementsAre(11, 12, 22, 511, 512));
}

TEST(Channel, JitterReordersPacketsWithinItsBoundsAndKeepsTheMeanDelay) {
  Channel channel = channel_of("jitter=4ms");
  for (std::size_t index = 0; index < 250; ++index) {
    std::vector<std::uint8_t> numbered = packet();
    numbered[0] = static_cast<std::uint8_t>(index);
    channel.put(numbered, kStart);
  }
  std::vector<int> order;
  std::vector<Time> times;
  Time::duration total{};
  while (const auto out = channel.take(kStart + 1h)) {
    const auto deviation = out->due - (kStart + 11ms + out->bytes[0] * 1ms);
    EXPECT_LE(std::chrono::abs(deviation), 4ms);
    total += deviation;
    order.push_back(out->bytes[0]);
    times.push_back(out->due);
  }
  EXPECT_EQ(order.size(), 250U);
  EXPECT_FALSE(std::ranges::is_sorted(order));
  EXPECT_TRUE(std::ranges::is_sorted(times));
  EXPECT_LT(std::chrono::abs(total / 250), 500us);
}

TEST(Channel, TheSeedDecidesBurstsAndJitter) {
  for (const std::string keys : {"loss=20%,loss_burst=3", "jitter=5ms"}) {
    EXPECT_EQ(arrivals(channel_of(keys), 200), arrivals(channel_of(keys), 200));
    EXPECT_NE(arrivals(channel_of(keys), 200), arrivals(channel_of(keys + ",seed=2"), 200));
  }
}

TEST(Channel, EachWayCanHaveItsOwnRate) {
  for (const std::string rates : {"rate=8Mbit/2Mbit", "rate=1MB/s/250kB/s"}) {
    EXPECT_THAT(arrivals(channel_of(rates, Way::down), 2), ElementsAre(11, 12)) << rates;
    EXPECT_THAT(arrivals(channel_of(rates, Way::up), 2), ElementsAre(14, 18)) << rates;
  }
  EXPECT_THAT(arrivals(channel_of("rate=8Mbit/2Mbit,rate=4Mbit", Way::down), 1), ElementsAre(12));
}

TEST(Channel, ARadioDeliversInBurstsAndInOrder) {
  Channel channel = channel_of("pause=5ms");
  for (int index = 0; index < 5000; ++index) {
    std::vector<std::uint8_t> numbered = packet();
    numbered[2] = static_cast<std::uint8_t>(index);
    channel.put(numbered, kStart);
  }
  std::set<Time> bursts;
  Time::duration waited{};
  int index = 0;
  for (; const auto out = channel.take(kStart + 1h); ++index) {
    ASSERT_EQ(out->bytes[2], index % 256);
    bursts.insert(out->due);
    waited += out->due - (kStart + 11ms + index * 1ms);
  }
  EXPECT_EQ(index, 5000);
  EXPECT_NEAR(static_cast<double>(bursts.size()), 900, 100);
  EXPECT_NEAR(static_cast<double>(waited / 1ms) / index, 5, 0.75);
}

TEST(Channel, AFadingRateChangesTwiceASecondWithinItsRange) {
  std::map<std::int64_t, int> per_half_second;
  for (const std::int64_t time : arrivals(channel_of("fade=50%"), 30'000)) ++per_half_second[(time - 11) / 500];
  per_half_second.erase(std::prev(per_half_second.end()));
  std::set<int> counts;
  for (const auto& [half_second, count] : per_half_second) counts.insert(count);
  EXPECT_NEAR(*counts.begin(), 260, 15);
  EXPECT_NEAR(*counts.rbegin(), 490, 15);
}

TEST(Channel, CodelLetsABurstPassAndDropsEverMoreOfAStandingQueue) {
  EXPECT_EQ(arrivals(channel_of("codel=5ms"), 100).size(), 100U);
  Channel channel = channel_of("codel=5ms");
  for (int index = 0; index < 300; ++index) {
    std::vector<std::uint8_t> numbered = packet();
    std::memcpy(&numbered[4], &index, sizeof index);
    channel.put(numbered, kStart);
  }
  std::vector<std::int64_t> drops;
  for (int expected = 0, found = 0; const auto out = channel.take(kStart + 1h); expected = found + 1) {
    std::memcpy(&found, &out->bytes[4], sizeof found);
    if (found != expected) drops.push_back((out->due - kStart - 11ms) / 1ms);
  }
  EXPECT_THAT(drops, ElementsAre(105, 205, 276))
      << "after 100 ms above the target, then 100 ms over the root of the count";
}

TEST(Channel, ARecordingGivesFifteenHundredBytesALineAndRepeats) {
  const test::Scratch scratch;
  for (const std::string text : {"0\n0\n7\n20\n",
                                 "\xef\xbb\xbf"
                                 "0\r\n0 \r\n\r\n7\r\n20"}) {
    scratch.write("trace", text);
    const std::string key = "trace=" + scratch.path("trace");
    EXPECT_THAT(arrivals(channel_of(key), 10), ElementsAre(10, 10, 10, 17, 30, 30, 30, 30, 30, 37));
    EXPECT_THAT(arrivals(channel_of(key, Way::down), 2), ElementsAre(11, 12));
  }
  Channel channel = channel_of("trace_down=" + scratch.path("trace"), Way::down);
  for (const auto time : {0ms, 8ms}) channel.put(packet(), kStart + time);
  EXPECT_THAT(drain(channel), ElementsAre(10, 30)) << "a line that nothing used is not saved up";
}

TEST(Channel, ARecordingThatMakesNoSenseIsRefusedWithItsLine) {
  const test::Scratch scratch;
  for (const auto& [text, cause] : {std::pair{"1\n2.5\n", "milliseconds in line 2"},
                                    {"5\n4\n", "back in time in line 2"},
                                    {"", "a millisecond at least"},
                                    {"0\n0\n", "a millisecond at least"}}) {
    scratch.write("trace", text);
    EXPECT_THAT([&] { channel_of("trace=" + scratch.path("trace")); },
                testing::ThrowsMessage<WrongCall>(HasSubstr(cause)));
  }
}

EmulatorErrors after(std::chrono::microseconds rtt, int on_time, int late, std::chrono::milliseconds by) {
  EmulatorErrors errors(rtt);
  for (int count = 0; count < on_time; ++count) errors.count_delivery(100us);
  for (int count = 0; count < late; ++count) errors.count_delivery(by);
  return errors;
}

TEST(EmulatorErrors, OneDelayGivesNoWarning) {
  EXPECT_FALSE(after(4ms, 10, 10, 50ms).warning());
  EXPECT_FALSE(after(4ms, 10'000, 100, 50ms).warning());
}

TEST(EmulatorErrors, LatenessIsJudgedAgainstTheRoundTrip) {
  EXPECT_THAT(after(4ms, 900, 100, 3ms).warning(), Optional(HasSubstr("10% of packets")));
  EXPECT_FALSE(after(100ms, 900, 100, 3ms).warning());
}

TEST(EmulatorErrors, AnyPacketThatTheEmulatorItselfLostIsReported) {
  EmulatorErrors errors(4ms);
  errors.lost = 2;
  EXPECT_THAT(errors.warning(), Optional(HasSubstr("lost 2 packets")));
}

}  // namespace
}  // namespace nagle::lab
