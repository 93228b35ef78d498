// How `auto` notices a neighbour and a policer that loss alone does not show.
#include "control/crowding.hpp"

#include <gtest/gtest.h>

#include "control/ceiling.hpp"
#include "control/policer.hpp"
#include "control/queue_history.hpp"

namespace nagle::test {
namespace {

using namespace std::chrono_literals;

constexpr double kMbit = 125'000;

/// Five round trips on a wire of 10 Mbit/s and 60 ms.
Period period_at(double mbit, Span queue, double lost = 0) {
  return {.sent = 250,
          .lost = lost,
          .rate = mbit * kMbit,
          .rounds = 5,
          .mss = 1448,
          .min_rtt = 60ms,
          .peak_rtt = 60ms + queue,
          .last_rtt = 60ms + queue,
          .added_rtt = queue,
          .packet_time = 1.2ms,
          .is_wired = true,
          .is_unbroken = true,
          .is_full_time = true};
}

struct FullPath {
  Crowding crowding;
  Time time{1h};
  bool is_wired = true;

  /// Whether it seems crowded after being full at each of these rates.
  bool is_crowded_after(std::initializer_list<double> rates) {
    for (const double mbit : rates) {
      Period period = period_at(mbit, 10ms);
      period.is_wired = is_wired;
      crowding.add(period, time += 300ms);
      crowding.add_congestion(period, false);
    }
    return crowding.is_crowded();
  }
};

TEST(Crowding, AWireThatIsFullBelowItsTopIsSharedUntilItGivesThatAgain) {
  FullPath path;
  EXPECT_FALSE(path.is_crowded_after({10, 10, 9.8, 9.7, 9.9}));
  EXPECT_TRUE(path.is_crowded_after({9, 8.8, 9.1}));
  EXPECT_FALSE(path.is_crowded_after({10, 10}));
}

TEST(Crowding, OneDipIsNoNeighbourEvenIfItLiesInTwoPeriods) {
  FullPath path;
  EXPECT_FALSE(path.is_crowded_after({10, 10, 8, 6}));
  EXPECT_FALSE(path.is_crowded_after({10, 10, 7, 8}));
}

TEST(Crowding, APeriodCountsOnce) {
  FullPath path;
  ASSERT_TRUE(path.is_crowded_after({10, 10, 9, 8.8, 9.1}));
  path.crowding.add_congestion(period_at(9.1, 10ms), false);
  EXPECT_FALSE(path.is_crowded_after({10}));
}

TEST(Crowding, ARadioMayVary) {
  FullPath path;
  path.is_wired = false;
  EXPECT_FALSE(path.is_crowded_after({10, 10, 7, 8, 6, 7.5, 8.5}));
}

TEST(Crowding, ALinkThatHasBecomeSlowerIsTakenAsItIsWithinHalfAMinute) {
  FullPath path;
  ASSERT_TRUE(path.is_crowded_after({10, 10, 5, 5, 5}));
  for (const Time end = path.time + 32s; path.time < end;) path.is_crowded_after({5});
  EXPECT_FALSE(path.crowding.is_crowded());
  EXPECT_EQ(path.crowding.top(), 5 * kMbit);
}

TEST(Crowding, BehindAPolicerLossThatCreepsUpIsANeighbourAndLossThatComesAtOnceIsNot) {
  for (const auto& [before, lost, is_crowded] : {std::tuple{3.0, 6.0, true}, {3.0, 25.0, false}, {0.0, 6.0, false}}) {
    Crowding crowding;
    Time time{1h};
    for (int cycle = 0; cycle < 3; ++cycle) {
      crowding.add(period_at(10, 1ms, before), time += 300ms);
      crowding.add(period_at(10, 1ms, lost), time += 300ms);
      crowding.add_congestion(period_at(10, 1ms, lost), true);
    }
    EXPECT_EQ(crowding.is_crowded(), is_crowded) << before << ", then " << lost;
  }
}

TEST(Ceiling, StaysNearItsLevelHoweverOftenItStepsDownAndWhenTheTopIsForgotten) {
  const Sample sample{.time = Time{1h}};
  const Period period = period_at(10, 1ms, 20);
  Ceiling ceiling;
  ceiling.back_off(Congestion::excess_loss, period, sample, {}, {}, kNoCeiling);
  Ceiling making_room = ceiling;
  for (int step = 0; step < 50; ++step) ceiling.step_down(sample.time);
  EXPECT_GT(ceiling.at(sample.time), 4 * kMbit);
  making_room.make_room(0, period, {});
  EXPECT_NEAR(making_room.at(sample.time), 5.5 * kMbit, 1);
}

TEST(Ceiling, StaysBelowItsLevelTheLongerTheMoreAnOverflowLost) {
  PathLoss loss;
  loss.learn({.sent = 10'000, .lost = 100});
  const auto seconds_below = [&loss](double lost) {
    const Sample sample{.time = Time{1h}};
    Ceiling ceiling;
    for (int overflow = 0; overflow < 2; ++overflow)
      ceiling.back_off(Congestion::excess_loss, period_at(10, 1ms, lost), sample, loss, {}, kNoCeiling);
    Duration below{};
    while (ceiling.at(sample.time + below) < ceiling.level()) below += 10ms;
    return Span(below).count();
  };
  EXPECT_NEAR(seconds_below(6), 2.4, 0.1);
  EXPECT_NEAR(seconds_below(12), 6.5, 0.1);
  EXPECT_NEAR(seconds_below(100), 8, 0.1);
}

TEST(LossStreak, OneBadPeriodDoesNotReplaceAnEstimateThatExplainsThoseBeforeIt) {
  PathLoss known;
  known.learn({.sent = 10'000, .lost = 50});
  const auto is_replaced_after = [&known](std::initializer_list<double> losses) {
    LossStreak streak;
    std::optional<PathLoss> estimate = streak.add(period_at(10, 1ms, 10), known, false);
    for (const double lost : losses) estimate = streak.add(period_at(7, 1ms, lost), known, false);
    return estimate.has_value();
  };
  EXPECT_FALSE(is_replaced_after({1, 1, 1, 6}));
  EXPECT_TRUE(is_replaced_after({5, 6, 4, 6}));
}

TEST(QueueHistory, ABurstOfLossIsThePathsOwnOnlyWhileALongQueueIsEmptyAndNoPolicerHasShown) {
  const auto proves_room_after = [](std::initializer_list<Period> past, const Period& last) {
    QueueHistory queue;
    for (const Period& period : past) queue.add(period, true);
    queue.add(period_at(10, 1ms), true);
    queue.add(last, true);
    return queue.proves_room(last);
  };
  const Period burst = period_at(10, 1ms, 12);
  EXPECT_TRUE(proves_room_after({period_at(10, 80ms)}, burst));
  EXPECT_FALSE(proves_room_after({period_at(10, 20ms)}, burst)) << "a short queue";
  EXPECT_FALSE(proves_room_after({period_at(10, 80ms, 50)}, burst)) << "a recovery";
  EXPECT_FALSE(proves_room_after({period_at(10, 80ms), period_at(10, 1ms, 50)}, burst)) << "a policer";
  Period under_codel = period_at(10, 1ms, 3);
  under_codel.added_rtt = 5ms;
  EXPECT_FALSE(proves_room_after({period_at(10, 80ms)}, under_codel));
}

TEST(Policer, IsForgottenAfterMinutes) {
  const Time time{1h};
  Policer policer;
  ASSERT_TRUE(policer.recognise(period_at(10, 1ms, 80), {}, 9.5 * kMbit, time));
  policer.forget_if_old(time + 1min);
  EXPECT_TRUE(policer.is_known());
  policer.forget_if_old(time + 6min);
  EXPECT_FALSE(policer.leaves_nothing_to_gain(period_at(7, 1ms), time + 6min));
}

TEST(Policer, KeepsThePathFromBbrOnlyWhileTheProgramsAlgorithmGetsMuchOfIt) {
  const Time time{1h};
  const Period overrun = period_at(10, 1ms, 80);
  EXPECT_FALSE(Policer().recognise(overrun, {}, 5 * kMbit, time)) << "bbr has doubled the rate";

  Policer policer;
  ASSERT_TRUE(policer.recognise(overrun, {}, 9.5 * kMbit, time));
  EXPECT_TRUE(policer.leaves_nothing_to_gain(period_at(7, 1ms), time));
  EXPECT_FALSE(policer.leaves_nothing_to_gain(period_at(4, 1ms), time));
  EXPECT_FALSE(policer.leaves_nothing_to_gain(period_at(20, 1ms), time));
  EXPECT_FALSE(policer.recognise(overrun, {}, 9.5 * kMbit, time)) << "bbr was tried again for a reason";
}

TEST(Policer, OneOfAFewPacketsIsLeftAloneAtAnyRateForAWhile) {
  const Time time{1h};
  Policer policer;
  ASSERT_TRUE(policer.recognise(period_at(5, 1ms, 80), {}, 2 * kMbit, time));
  EXPECT_TRUE(policer.leaves_nothing_to_gain(period_at(1, 1ms), time + 20s));
  EXPECT_FALSE(policer.leaves_nothing_to_gain(period_at(1, 1ms), time + 1min));
}

}  // namespace
}  // namespace nagle::test
