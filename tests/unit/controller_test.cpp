// `auto`'s decisions on buffers and on the unsent queue, on traces.
#include <gmock/gmock.h>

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
struct ControlledPath {
  ControlledPath() {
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
      if (decision.key == Key::sndbuf && decision.value.number != kAutotune && grants_more)
        sample.send_buffer = {2 * static_cast<std::uint32_t>(decision.value.number), true};
      return grants_more;
    };
    controller.advance(sample, true, verdicts, carry_out);
    queue.advance(sample, duplex, carry_out);
  }

  AutoController controller;
  Verdicts verdicts;
  UnsentQueue queue;
  Sample sample;
  std::vector<std::string> decisions;
  bool grants_more = true;
};

/// The decisions on a connection with a fixed buffer of 128 KiB that moves so much in a round trip, before and after.
std::vector<std::string> with_fixed_buffer(Key key, std::uint32_t before, std::uint32_t after) {
  ControlledPath trace;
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

/// The decisions on a connection whose send buffer autotuning has taken to 4 MiB, on a path that holds so many bytes.
std::vector<std::string> at_autotunings_ceiling(double path, bool grants_more = true) {
  ControlledPath trace;
  trace.grants_more = grants_more;
  trace.sample.send_buffer = {4 << 20, false};
  for (int round = 0; round < 200; ++round) {
    const double most = 0.7 * trace.sample.send_buffer.size;
    trace.sample.info.tcpi_bytes_acked += static_cast<std::uint64_t>(std::min(path, most));
    trace.sample.info.tcpi_snd_cwnd = static_cast<std::uint32_t>(1.5 * std::min(path, 2 * most) / 1448);
    trace.step(40ms);
  }
  return trace.decisions;
}

TEST(Controller, DoublesASendBufferBeyondAutotuningOnlyWhileItIsTheLimit) {
  EXPECT_THAT(at_autotunings_ceiling(2e6), IsEmpty());
  EXPECT_THAT(at_autotunings_ceiling(5e6), ElementsAre("sndbuf=4M"));
  EXPECT_THAT(at_autotunings_ceiling(1e9), ElementsAre("sndbuf=4M", "sndbuf=8M", "sndbuf=16M", "sndbuf=32M"));
  EXPECT_THAT(at_autotunings_ceiling(3e6), ElementsAre("sndbuf=4M", "sndbuf=auto")) << "it gained next to nothing";
  EXPECT_THAT(at_autotunings_ceiling(1e9, false), ElementsAre("sndbuf=4M")) << "the kernel is asked once";
}

TEST(Controller, ShortensTheQueueWhileThePeerTalksToAProgramThatListens) {
  ControlledPath trace;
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
  ControlledPath trace;
  trace.sample.send_buffer = trace.sample.receive_buffer = {65536, true};
  trace.step(8ms, true);
  tcp_info& info = trace.sample.info;
  info.tcpi_bytes_acked = info.tcpi_bytes_received = 120'000;
  info.tcpi_data_segs_in = 1;
  info.tcpi_notsent_bytes = 500'000;
  trace.step(80ms, true);
  EXPECT_THAT(trace.decisions, ElementsAre("sndbuf=auto", "rcvbuf=auto", "notsent_lowat=16K"));
}

}  // namespace
}  // namespace nagle
