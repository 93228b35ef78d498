// `auto`'s controller on traces. The paths here are models; the lab's tests use the kernel's own TCP.
#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

#include "control/auto.hpp"
#include "control/unsent_queue.hpp"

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

  void step(Duration period, bool duplex = false) {
    sample.time += period;
    const auto carry_out = [this](const Decision& decision) {
      const Option& option = option_of(decision.key);
      decisions.push_back(std::string(option.name) + '=' + print_value(option, decision.value).c_str());
      if (decision.key == Key::congestion && grants_bbr)
        sample.congestion = CongestionName::of(decision.value.name.data());
      return decision.key != Key::congestion || grants_bbr;
    };
    controller.advance(sample, carry_out);
    queue.advance(sample, duplex, carry_out);
  }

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

  AutoController controller;
  UnsentQueue queue;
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

TEST(Controller, ShortensTheQueueWhileThePeerTalksToAProgramThatListens) {
  Trace trace;
  trace.sample.info.tcpi_notsent_bytes = 500'000;
  ++trace.sample.info.tcpi_data_segs_in;
  trace.step(8ms, false);
  trace.step(8ms, true);
  EXPECT_THAT(trace.decisions, IsEmpty());
  ++trace.sample.info.tcpi_data_segs_in;
  trace.step(8ms, true);
  trace.step(10s, true);
  EXPECT_THAT(trace.decisions, ElementsAre("notsent_lowat=16K", "notsent_lowat=keep"));
}

TEST(Controller, ReportsEveryDecisionOfOneSample) {
  Trace trace;
  trace.sample.send_buffer = trace.sample.receive_buffer = {65536, true};
  trace.step(8ms, true);
  tcp_info& info = trace.sample.info;
  info.tcpi_bytes_acked = info.tcpi_bytes_received = 120'000;
  info.tcpi_data_segs_out = 100;
  info.tcpi_total_retrans = info.tcpi_data_segs_in = 1;
  info.tcpi_notsent_bytes = 500'000;
  trace.step(80ms, true);
  EXPECT_THAT(trace.decisions, ElementsAre("congestion=bbr", "sndbuf=auto", "rcvbuf=auto", "notsent_lowat=16K"));
}

}  // namespace
}  // namespace nagle
