// What `auto` makes of a program's calls: streams, pushes and quick ACKs.
#include <gtest/gtest.h>

#include "auto/pushes.hpp"
#include "auto/quickacks.hpp"
#include "auto/stream.hpp"

namespace nagle::adaptive {
namespace {

using namespace std::chrono_literals;

struct Writer {
  explicit Writer(Duration rtt) : path{rtt, false, 1h} { stream.reset(); }

  /// Returns whether the run is a stream afterwards.
  bool write(int count, Duration gap, std::size_t size = 40) {
    for (; count > 0; --count) {
      time += gap;
      if (stream.count(size) && stream.wrote(time, [this] { return path; }) == Stream::Verdict::paused) stream.end();
    }
    return stream.is_on();
  }
  void answer() {
    stream.end();
    stream.was_answered();
  }

  Stream stream;
  Stream::Path path;
  Time time{1h};
};

TEST(Stream, BeginsOnlyWhereWritesOutrunTheAcksForLong) {
  EXPECT_TRUE(Writer(20ms).write(100, 1ms));
  EXPECT_FALSE(Writer(20ms).write(60, 1ms)) << "shorter than two round trips";
  EXPECT_TRUE(Writer(10us).write(2000, 5us));
  EXPECT_FALSE(Writer(10us).write(1000, 5us)) << "a burst";
  EXPECT_FALSE(Writer(10us).write(5000, 500us)) << "each write is acknowledged before the next";
  EXPECT_FALSE(Writer(20ms).write(5000, 16ms, 20'000)) << "frames of a video";
}

TEST(Stream, EndsAtAPauseButNotWhileItsBytesWaitForTheNetwork) {
  Writer writer(20ms);
  ASSERT_TRUE(writer.write(100, 1ms, 32'768));
  writer.path.has_backlog = true;
  EXPECT_TRUE(writer.write(5, 200ms, 32'768));
  writer.path = {20ms, false, 2ms};
  EXPECT_TRUE(writer.write(1, 200ms, 32'768));
  writer.path.idle = 190ms;
  EXPECT_FALSE(writer.write(1, 200ms, 32'768));
}

TEST(Stream, ALongRequestIsTakenForOneOnlyOnce) {
  Writer writer(10us);
  int joined = 0;
  for (int request = 0; request < 20; ++request) {
    joined += writer.write(4000, 5us) ? 1 : 0;
    writer.answer();
  }
  EXPECT_EQ(joined, 1);
  EXPECT_TRUE(writer.write(40'000, 5us));
}

TEST(Stream, WhoseEndLeftLateIsNotTakenForOneAgain) {
  for (const bool was_late : {false, true}) {
    Writer writer(10us);
    writer.path.idle = was_late ? 1ms : 41ms;
    ASSERT_TRUE(writer.write(4000, 5us));
    ASSERT_FALSE(writer.write(1, 41ms));
    EXPECT_EQ(writer.write(4000, 5us), !was_late);
  }
}

TEST(Stream, TellsAReceiptFromAnAnswer) {
  Writer writer(20ms);
  writer.write(100, 1ms, 1000);
  EXPECT_FALSE(writer.stream.may_be_receipt(1000));
  ASSERT_TRUE(writer.stream.may_be_receipt(50));
  EXPECT_FALSE(writer.stream.took_receipt(50, false)) << "the peer had everything before it spoke";
  EXPECT_TRUE(writer.stream.took_receipt(50, true));
}

TEST(Pushes, StopAskingAboutLoneWritesUntilADialogueSlowsDown) {
  Pushes pushes;
  pushes.reset();
  Time time{1h};
  const auto exchange = [&](Duration gap) {
    pushes.wrote(time += gap, Pushes::Wait::seen, false);
    const bool asks = pushes.waits();
    if (asks) pushes.pushed(false);
    pushes.input_arrived();
    return asks;
  };
  EXPECT_FALSE(exchange(1ms)) << "nothing can hold a first write";
  EXPECT_TRUE(exchange(1ms));
  for (int round = 0; round < 40; ++round) exchange(1ms);
  EXPECT_FALSE(exchange(1ms));
  EXPECT_TRUE(exchange(40ms));
}

TEST(Quickacks, KeepTheirCreditOnlyWhileMoreArrivesThanWasThere) {
  for (const bool comes_in_parts : {false, true}) {
    Quickacks acks;
    acks.reset();
    for (int round = 0; round < 100 && acks.has_credit(); ++round) {
      if (acks.input_arrived(4)) acks.acknowledge(comes_in_parts ? 2 : 60);
      acks.input_arrived(60);
      acks.wrote();
    }
    EXPECT_EQ(acks.has_credit(), comes_in_parts);
  }
}

TEST(QuickackBudget, LastsForALoginAndIsRenewedByAStall) {
  QuickackBudget budget;
  Time time{1h};
  for (int turn = 0; turn < 10; ++turn) EXPECT_TRUE(budget.take(time += 100ms));
  int taken = 0;
  while (budget.take(time)) ++taken;
  EXPECT_LT(taken, 64);
  budget.stalled(time);
  EXPECT_TRUE(budget.take(time + 3s));
}

TEST(QuickackBudget, IsSoonSpentByManyConnectionsUnlessSomePay) {
  for (const bool some_pay : {false, true}) {
    QuickackBudget budget;
    Time time{1h};
    int taken = 0;
    for (int connection = 0; connection < 1000; ++connection) {
      taken += budget.take(time += 100us) ? 1 : 0;
      if (some_pay && connection % 10 == 0) budget.paid();
    }
    EXPECT_EQ(taken, some_pay ? 1000 : 128);
  }
}

}  // namespace
}  // namespace nagle::adaptive
