#include <gmock/gmock.h>

#include "lab/channel.hpp"
#include "lab/emulator.hpp"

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

Channel channel_of(const std::string& keys, std::uint32_t direction = 0) {
  return {parse_link("rate=8Mbit,rtt=20ms,queue=100000," + keys), direction};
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
  EXPECT_NE(arrivals(channel_of("loss=20%,seed=1", 1), 200), first);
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
