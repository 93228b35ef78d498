// The controller of profile=auto, on traces of observations.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <span>

#include "control/auto.hpp"

namespace nagle::adapt {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

/// What happened during one observation.
struct Period {
  std::chrono::milliseconds elapsed = 8ms;
  std::uint32_t small_writes = 0;
  std::uint32_t sent = 0;
  std::uint32_t replies = 0;
  std::uint32_t lost = 0;
  std::uint32_t stalls = 0;
  bool duplex = true;
  std::chrono::microseconds round_trip = 40ms;
  std::uint32_t unsent = 0;
  std::uint64_t rate = 2'000'000;
  std::uint64_t burst = 0;     ///< bytes in flight beyond what the rate explains
  std::uint64_t bunching = 1;  ///< how many times too high the delivery rate reads
};

class Trace {
 public:
  explicit Trace(std::chrono::microseconds least_round_trip = 40ms, std::uint32_t received = kOpeningSegments) {
    seen_.least_round_trip = least_round_trip;
    seen_.segments_received = memory_.segments_received = received;
  }

  Trace& then(const Period& period, int times = 1) {
    for (; times > 0; --times) {
      seen_ = {period.elapsed,
               period.small_writes,
               period.stalls,
               period.duplex,
               seen_.segments_sent + period.sent,
               seen_.segments_received + period.replies,
               seen_.segments_lost + period.lost,
               period.round_trip,
               seen_.least_round_trip,
               period.unsent,
               period.rate * static_cast<std::uint64_t>(period.round_trip.count()) / 1'000'000 + period.burst,
               period.rate * period.bunching};
      const Step step = advance(memory_, seen_);
      memory_ = step.memory;
      for (const Decision& decision : std::span{step.decisions}.first(step.count)) {
        EXPECT_FALSE(decision.evidence.empty());
        const Option& option = option_of(decision.key);
        decisions.emplace_back(
            Word::of(option.name, '=', print_value(option, memory_.stance.value_of(decision.key))).view());
      }
    }
    return *this;
  }

  std::vector<std::string> decisions;

 private:
  Memory memory_;
  Observation seen_;
};

TEST(Controller, CorksAStreamAndUncorksWhenItBecomesADialogue) {
  EXPECT_THAT(Trace().then({.small_writes = 64}, 50).then({.small_writes = 20, .replies = 20}, 50).decisions,
              ElementsAre("coalesce=cork", "coalesce=off"));
}

TEST(Controller, LeavesRequestsAndTricklesUncorked) {
  EXPECT_THAT(Trace().then({.small_writes = 64, .replies = 32}, 100).decisions, IsEmpty());
  EXPECT_THAT(Trace().then({.small_writes = 2}, 100).then({.elapsed = 1s, .small_writes = 64}).decisions, IsEmpty());
}

TEST(Controller, DoesNotFlapOnTrafficNearItsThreshold) {
  Trace trace;
  for (int round = 0; round < 100; ++round)
    trace.then({.small_writes = 64, .replies = 7}).then({.small_writes = 64, .replies = 10});
  EXPECT_THAT(trace.decisions, ElementsAre("coalesce=cork"));
}

TEST(Controller, MovesToBbrOnceOnLossWithoutAQueue) {
  EXPECT_THAT(Trace().then({.sent = 100, .lost = 1, .round_trip = 42ms, .unsent = 50'000}, 20).decisions,
              ElementsAre("congestion=bbr"));
}

TEST(Controller, KeepsTheCongestionControlWhenAQueueCausedTheLoss) {
  Trace trace;
  for (int cycle = 0; cycle < 20; ++cycle) {
    trace.then({.sent = 300, .round_trip = 110ms, .unsent = 50'000})
        .then({.sent = 100, .lost = 3, .round_trip = 45ms, .unsent = 50'000});
  }
  EXPECT_THAT(trace.decisions, IsEmpty());
}

TEST(Controller, IgnoresLossThatHoldsNothingBack) {
  EXPECT_THAT(Trace().then({.sent = 100, .lost = 1}, 20).decisions, IsEmpty());
  EXPECT_THAT(Trace().then({.sent = 100'000, .lost = 1, .unsent = 50'000}, 20).decisions, IsEmpty());
  EXPECT_THAT(Trace(50us).then({.sent = 100, .lost = 1, .round_trip = 50us, .unsent = 50'000}, 20).decisions,
              IsEmpty());
}

TEST(Controller, NoticesAPathThatTurnsLossy) {
  EXPECT_THAT(Trace()
                  .then({.sent = 100'000, .unsent = 50'000}, 100)
                  .then({.sent = 100, .lost = 1, .unsent = 50'000}, 2)
                  .decisions,
              ElementsAre("congestion=bbr"));
}

TEST(Controller, ShortensTheQueueForADialogueAndRestoresItAfterwards) {
  EXPECT_THAT(Trace().then({.unsent = 500'000}, 100).decisions, IsEmpty());
  EXPECT_THAT(
      Trace().then({.replies = 1, .unsent = 500'000}, 100).then({.elapsed = 1s, .unsent = 16'000}, 20).decisions,
      ElementsAre("notsent_lowat=16K", "notsent_lowat=keep"));
}

TEST(Controller, LeavesTheLongQueueToAProgramThatMayStopReading) {
  const Period reading{.replies = 1, .unsent = 500'000};
  const Period deaf{.replies = 1, .duplex = false, .unsent = 500'000};
  EXPECT_THAT(Trace().then(deaf, 100).decisions, IsEmpty());
  EXPECT_THAT(Trace().then(deaf).then(reading).then(deaf).then(reading, 100).decisions,
              ElementsAre("notsent_lowat=16K", "notsent_lowat=keep"));
}

TEST(Controller, JudgesABacklogByTheTimeThatItTakesToSend) {
  const auto decisions = [](std::uint32_t unsent) {
    return Trace(1ms).then({.replies = 1, .round_trip = 3ms, .unsent = unsent, .rate = 60'000'000}, 10).decisions;
  };
  EXPECT_THAT(decisions(500'000), IsEmpty());
  EXPECT_THAT(decisions(700'000), ElementsAre("notsent_lowat=16K"));
}

TEST(Controller, LetsTheShortQueueGrowWithTheRate) {
  EXPECT_THAT(Trace().then({.replies = 1, .unsent = 500'000}).then({.replies = 1, .rate = 300'000'000}, 10).decisions,
              ElementsAre("notsent_lowat=16K", "notsent_lowat=64K"));
}

TEST(Controller, DoesNotTakeABurstOrBunchedAcksForAHigherRate) {
  EXPECT_THAT(Trace()
                  .then({.replies = 1, .unsent = 500'000})
                  .then({.replies = 1, .burst = 12'000'000})
                  .then({.replies = 1, .bunching = 150})
                  .decisions,
              ElementsAre("notsent_lowat=16K"));
}

TEST(Controller, ShortensTheQueueAgainOnlyWhenTheRateStaysLow) {
  const Period fast{.replies = 1, .unsent = 4'000'000, .rate = 300'000'000};
  const Period slow{.replies = 1, .unsent = 250'000};
  Trace trace;
  for (int dip = 0; dip < 10; ++dip) trace.then(fast).then(slow, 50);
  EXPECT_THAT(trace.decisions, ElementsAre("notsent_lowat=64K"));
  EXPECT_THAT(trace.then(slow, 500).decisions, ElementsAre("notsent_lowat=64K", "notsent_lowat=16K"));
}

TEST(Controller, AcknowledgesQuicklyAfterRepeatedStallsAndTriesWithoutLater) {
  EXPECT_THAT(Trace().then({.stalls = 1}).then({.elapsed = 61s}).then({.stalls = 1}).decisions, IsEmpty());
  EXPECT_THAT(Trace().then({.stalls = 1}, 5).then({.elapsed = 10s}, 7).decisions,
              ElementsAre("quickack=on", "quickack=keep"));
}

TEST(Controller, AcknowledgesALoginQuicklyWithoutWaitingForAStall) {
  Trace trace(40ms, 0);
  EXPECT_THAT(trace.then({.replies = 1}, 20).decisions, ElementsAre("quickack=on"));
  EXPECT_THAT(trace.then({.replies = 1}, 1000).decisions, ElementsAre("quickack=on", "quickack=keep"));
}

TEST(Controller, ReplacesOnlyBulkMarks) {
  for (const int bulk : {0x04, 0x08, 0x20}) EXPECT_EQ(marking_for(Value::of(bulk)), Value::of(0));
  for (const int other : {0, 0x10, 0x48, 0xb8}) EXPECT_FALSE(marking_for(Value::of(other)).is_set());
}

}  // namespace
}  // namespace nagle::adapt
