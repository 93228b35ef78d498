// `auto`'s controller on traces. The paths here are models; the lab's tests use the kernel's own TCP.
#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

#include "control/auto.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

/// A connection whose options follow the controller's decisions.
struct Trace {
  Trace() {
    sample.time = Time{1h};
    sample.congestion = CongestionName::of("cubic");
    sample.info.tcpi_rtt = sample.info.tcpi_min_rtt = 40'000;
    sample.info.tcpi_snd_mss = 1448;
  }

  void step(Duration period, const ProgramCalls* calls = nullptr) {
    sample.time += period;
    controller.advance(sample, calls, [this](const Decision& decision) {
      const Option& option = option_of(decision.key);
      decisions.push_back(std::string(option.name) + '=' + print_value(option, decision.value).c_str());
      if (decision.key == Key::congestion && grants_bbr)
        sample.congestion = CongestionName::of(decision.value.name.data());
    });
  }
  void step(Duration period, const ProgramCalls& calls) { step(period, &calls); }

  /// Sends for `rounds` round trips. bbr fills the path, and cubic keeps the window that it is given.
  void upload(int rounds, std::uint32_t cubic_window, const std::function<double(std::uint32_t)>& loss_at) {
    tcp_info& info = sample.info;
    for (int round = 0; round < rounds; ++round) {
      info.tcpi_snd_cwnd = sample.congestion.view() == "bbr" ? 300 : cubic_window;
      info.tcpi_data_segs_out += info.tcpi_snd_cwnd;
      lost += info.tcpi_snd_cwnd * loss_at(info.tcpi_snd_cwnd);
      info.tcpi_total_retrans = static_cast<std::uint32_t>(lost);
      info.tcpi_busy_time += 40'000;
      info.tcpi_notsent_bytes = backlog;
      step(40ms);
    }
  }

  /// Small writes at `per_ms`, each in a packet of its own unless `joined` says otherwise.
  void stream(int windows, std::uint32_t per_ms, std::uint32_t joined = 1, std::uint32_t replies = 0) {
    for (int window = 0; window < windows; ++window) {
      sample.info.tcpi_data_segs_out += 8 * per_ms / joined;
      sample.info.tcpi_data_segs_in += replies;
      step(8ms, {.small_writes = 8 * per_ms});
    }
  }

  AutoController controller;
  Sample sample;
  std::vector<std::string> decisions;
  double lost = 0;
  std::uint32_t backlog = 100'000;
  bool grants_bbr = true;
};

double random_loss(std::uint32_t /*window*/) { return 0.01; }
double shallow_queue(std::uint32_t window) { return window > 200 ? 0.033 : 0.002; }

TEST(Controller, LeavesAQuietConnectionAlone) {
  Trace trace;
  trace.upload(200, 100, [](auto) { return 0; });
  EXPECT_THAT(trace.decisions, IsEmpty());
}

TEST(Controller, KeepsBbrOnceLossHasGoneOnAtALowerRate) {
  Trace trace;
  trace.upload(12, 12, random_loss);
  EXPECT_THAT(trace.decisions, ElementsAre("congestion=bbr"));
  EXPECT_TRUE(trace.controller.in_trial());
  trace.upload(2000, 12, random_loss);
  EXPECT_THAT(trace.decisions, ElementsAre("congestion=bbr", "congestion=cubic", "congestion=bbr"));
  EXPECT_FALSE(trace.controller.in_trial());
}

TEST(Controller, TakesBbrBackWhereLossGrowsWithTheRateAndTriesEverLessOften) {
  Trace trace;
  int rounds_of_bbr = 0;
  for (int round = 0; round < 5000; ++round) {
    trace.upload(1, 80, shallow_queue);
    rounds_of_bbr += trace.sample.congestion.view() == "bbr" ? 1 : 0;
  }
  EXPECT_EQ(rounds_of_bbr, 3 * 18) << "three trials in 200 s, of three windows each";
  EXPECT_EQ(trace.sample.congestion.view(), "cubic");
}

TEST(Controller, GivesUpAConfirmedBbrWhenCongestionArrives) {
  Trace trace;
  trace.upload(200, 12, random_loss);
  trace.upload(200, 12, [](std::uint32_t window) { return window > 200 ? 0.06 : 0.01; });
  EXPECT_EQ(trace.sample.congestion.view(), "cubic");
}

TEST(Controller, TriesNoBbrBehindAQueueOnAShortPathOrWithNothingToSend) {
  for (const auto change : {+[](Trace& trace) { trace.sample.info.tcpi_rtt = 80'000; },
                            +[](Trace& trace) { trace.sample.info.tcpi_rtt = trace.sample.info.tcpi_min_rtt = 500; },
                            +[](Trace& trace) { trace.backlog = 0; },
                            +[](Trace& trace) { trace.sample.congestion = CongestionName::of("bbr"); }}) {
    Trace trace;
    change(trace);
    trace.upload(200, 12, random_loss);
    EXPECT_THAT(trace.decisions, IsEmpty());
  }
}

TEST(Controller, TakesNeitherABurstNorReorderingForRandomLoss) {
  Trace trace;
  trace.upload(1, 100, [](auto) { return 0.3; });
  trace.sample.info.tcpi_dsack_dups = 1000;
  trace.upload(200, 12, random_loss);
  EXPECT_THAT(trace.decisions, IsEmpty());
}

TEST(Controller, EndsATrialThatTheKernelRefused) {
  Trace trace;
  trace.grants_bbr = false;
  trace.upload(500, 12, random_loss);
  EXPECT_THAT(trace.decisions, ElementsAre("congestion=bbr"));
  EXPECT_FALSE(trace.controller.in_trial());
}

/// The decisions on a connection with a fixed buffer of 128 KiB that moves so much in a round trip, before and after.
std::vector<std::string> with_fixed_buffer(Key key, std::uint32_t before, std::uint32_t after) {
  Trace trace;
  (key == Key::sndbuf ? trace.sample.send_buffer : trace.sample.receive_buffer) = {131072, true};
  auto& bytes = key == Key::sndbuf ? trace.sample.info.tcpi_bytes_acked : trace.sample.info.tcpi_bytes_received;
  for (int round = 0; round < 100; ++round) {
    bytes += trace.decisions.empty() ? before : after;
    trace.step(40ms);
  }
  return trace.decisions;
}

TEST(Controller, UnlocksABufferOnlyIfItIsTheLimitAndRestoresItIfThatGainsNothing) {
  EXPECT_THAT(with_fixed_buffer(Key::sndbuf, 20'000, 0), IsEmpty());
  EXPECT_THAT(with_fixed_buffer(Key::sndbuf, 100'000, 400'000), ElementsAre("sndbuf=auto"));
  EXPECT_THAT(with_fixed_buffer(Key::sndbuf, 100'000, 100'000), ElementsAre("sndbuf=auto", "sndbuf=64K"));
  EXPECT_THAT(with_fixed_buffer(Key::rcvbuf, 20'000, 0), IsEmpty());
  EXPECT_THAT(with_fixed_buffer(Key::rcvbuf, 60'000, 400'000), ElementsAre("rcvbuf=auto"));
}

TEST(Controller, CorksOnlyALastingOneWayStreamThatNothingJoins) {
  const auto corks = [](auto... stream) {
    Trace trace;
    trace.stream(stream...);
    return trace.controller.cork().is_on();
  };
  EXPECT_TRUE(corks(3, 200U));
  EXPECT_FALSE(corks(2, 200U));
  EXPECT_FALSE(corks(100, 5U));
  EXPECT_FALSE(corks(100, 2000U, 2U));
  EXPECT_FALSE(corks(100, 200U, 1U, 100U));
}

TEST(Controller, KeepsACorkOnlyIfTheWriterGetsFaster) {
  Trace gains;
  gains.stream(3, 200);
  gains.stream(100, 600, 100);
  EXPECT_THAT(gains.decisions, ElementsAre("coalesce=cork"));
  gains.stream(3, 600, 1, 100);
  EXPECT_THAT(gains.decisions, ElementsAre("coalesce=cork", "coalesce=off"));

  Trace paced;
  paced.stream(100, 200);
  EXPECT_THAT(paced.decisions, ElementsAre("coalesce=cork", "coalesce=off"));
}

TEST(Controller, EndsItsOpeningQuickAcksWhereEachAnswerIsOnePacket) {
  Trace trace;
  trace.sample.info.tcpi_data_segs_in = 32;
  trace.step(1ms, {.answers = 32, .quickacks = 32});
  EXPECT_FALSE(trace.controller.stalls().wants_quickack());
}

TEST(Controller, TriesWithoutQuickAcksEverLessOften) {
  Trace trace;
  int stalls = 0;
  for (const Time end = trace.sample.time + 1min; trace.sample.time < end;) {
    const bool stalled = !trace.controller.stalls().wants_quickack();
    stalls += stalled ? 1 : 0;
    trace.sample.info.tcpi_data_segs_in += 64;
    trace.step(40ms, {.answers = 32, .quickacks = stalled ? 0U : 32U, .read_pause = stalled ? 40ms : 0ms});
  }
  EXPECT_EQ(stalls, 4);
}

TEST(Controller, PushesWritesOnlyIfTheEndOfAnAnsweredRequestLeftLate) {
  const auto pushes = [](std::uint32_t sent_ago, std::uint32_t received_ago) {
    Trace trace;
    trace.sample.info.tcpi_last_data_sent = sent_ago;
    trace.sample.info.tcpi_last_data_recv = received_ago;
    trace.step(44ms, {.write_pause = 44ms});
    return trace.controller.stalls().wants_push();
  };
  EXPECT_TRUE(pushes(0, 0));
  EXPECT_FALSE(pushes(44, 0));   // the server was slow
  EXPECT_FALSE(pushes(0, 900));  // nobody answered
}

TEST(Controller, ShortensTheQueueWhileThePeerTalksToAProgramThatListens) {
  Trace trace;
  trace.sample.info.tcpi_notsent_bytes = 500'000;
  ++trace.sample.info.tcpi_data_segs_in;
  trace.step(8ms, {.duplex = false});
  trace.step(8ms, {.duplex = true});
  EXPECT_THAT(trace.decisions, IsEmpty());
  ++trace.sample.info.tcpi_data_segs_in;
  trace.step(8ms, {.duplex = true});
  trace.step(10s, {.duplex = true});
  EXPECT_THAT(trace.decisions, ElementsAre("notsent_lowat=16K", "notsent_lowat=keep"));
}

TEST(Controller, ReportsEveryDecisionOfOneSample) {
  Trace trace;
  trace.sample.send_buffer = trace.sample.receive_buffer = {65536, true};
  trace.step(8ms, {.duplex = true});
  trace.sample.tos = 0x20;
  tcp_info& info = trace.sample.info;
  info.tcpi_bytes_acked = info.tcpi_bytes_received = 120'000;
  info.tcpi_data_segs_out = 100;
  info.tcpi_total_retrans = info.tcpi_data_segs_in = 1;
  info.tcpi_notsent_bytes = 500'000;
  trace.step(80ms, {.duplex = true});
  EXPECT_THAT(trace.decisions,
              ElementsAre("tos=none", "congestion=bbr", "sndbuf=auto", "rcvbuf=auto", "notsent_lowat=16K"));
}

}  // namespace
}  // namespace nagle
