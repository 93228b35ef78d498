// Where a run's time goes, on connections whose every segment is scripted.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "diagnose/scattered_loss.hpp"
#include "monitor/history.hpp"

namespace nagle {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Optional;
using testing::StartsWith;
using Layer = Timeline::Layer;

constexpr Time kStart{1000s};

/// One segment, which leaves or arrives so long after the handshake.
struct Segment {
  Duration at;
  bool out;
};
using Script = std::vector<Segment>;

/// `count` requests, for each of which the peer thinks for `far`, and this end for `near`.
Script dialogue(int count, Duration rtt, Duration near, Duration far) {
  Script script;
  for (Duration at{}; std::ssize(script) < 2L * count; at += near + rtt + far)
    script.insert(script.end(), {{at + near, true}, {at + near + rtt + far, false}});
  return script;
}

/// What the kernel would say at that time. A request is acknowledged with its answer, or 40 ms after it arrived.
Sample sample_at(const Script& script, Duration rtt, Duration time) {
  Sample sample{.time = kStart + time};
  tcp_info& info = sample.info;
  info.tcpi_state = static_cast<std::uint8_t>(TcpState::established);
  info.tcpi_segs_in = 1;
  info.tcpi_snd_mss = info.tcpi_advmss = 1448;
  info.tcpi_rtt = info.tcpi_min_rtt = static_cast<std::uint32_t>(rtt / 1us);
  Duration sent{};
  Duration received{};
  for (std::size_t at = 0; at < script.size() && script[at].at <= time; ++at) {
    const auto [when, out] = script[at];
    (out ? sent : received) = when;
    (out ? info.tcpi_data_segs_out : info.tcpi_data_segs_in) += 1;
    (out ? info.tcpi_bytes_sent : info.tcpi_bytes_received) += 100;
    const Duration acknowledged = std::min(when + rtt + 40ms, at + 1 < script.size() ? script[at + 1].at : 1h);
    info.tcpi_unacked = out && time < acknowledged ? 1 : 0;
    if (out) info.tcpi_busy_time += static_cast<std::uint64_t>((std::min(time, acknowledged) - when) / 1us);
  }
  info.tcpi_bytes_acked = info.tcpi_bytes_sent;
  info.tcpi_last_data_sent = static_cast<std::uint32_t>((time - sent) / 1ms);
  info.tcpi_last_data_recv = info.tcpi_last_ack_recv = static_cast<std::uint32_t>((time - received) / 1ms);
  return sample;
}

/// As the supervisor would see it, until `linger` after the last segment.
Judgement judged(const Script& script, Duration rtt, Duration linger = 50ms, bool failed = false) {
  History history(kStart);
  Connection connection;
  connection.first.sample = connection.last.sample = sample_at(script, rtt, 0s);
  history.read(connection);
  for (Duration time = 41ms; time < script.back().at + linger; time += 41ms) {
    connection.take(sample_at(script, rtt, time));
    history.read(connection);
  }
  history.ended(connection);
  return history.finish({.time = connection.last.sample.time, .failed = failed});
}

TEST(TimeOfADialogue, GoesToWhoeverIsWaitedFor) {
  for (const Duration rtt : {5ms, 20ms, 35ms, 150ms}) {
    for (const auto& [near, far] : {std::pair(0ms, 0ms), {7ms, 0ms}, {0ms, 7ms}, {300ms, 0ms}, {0ms, 300ms}}) {
      const TimeSpent time = judged(dialogue(200, rtt, near, far), rtt).time;
      const auto near_to = [&time](Duration each) {
        return DoubleNear(200 * Seconds(each).count(), 0.1 * time.whole().count());
      };
      SCOPED_TRACE(fmt::format("round trip {} ms, near {} ms, far {} ms", rtt / 1ms, near / 1ms, far / 1ms));
      EXPECT_THAT(time.round_trips.count(), near_to(rtt));
      EXPECT_THAT(time.program.count(), near_to(near));
      EXPECT_THAT(time.far_end.count(), near_to(far));
    }
  }
}

TEST(TimeOfADialogue, IsNamedAndCounted) {
  const Judgement judgement = judged(dialogue(170, 150ms, 2ms, 0ms), 150ms);
  EXPECT_EQ(limit_word(judgement.limits.sending), "round-trips");
  EXPECT_EQ(limit_word(judgement.limits.receiving), "round-trips");
  EXPECT_THAT(explain_time(judgement), StartsWith("About 170 exchanges at 150 ms took 25."));
}

TEST(TimeOfADialogue, HasNoStallWhereTheRoundTripIsAsLongAsADelayedAck) {
  for (Duration rtt = 28ms; rtt <= 44ms; rtt += 1ms) {
    for (const Duration near : {0ms, 3ms, 10ms})
      EXPECT_EQ(limit_word(judged(dialogue(200, rtt, near, 0ms), rtt).main()), "round-trips") << rtt / 1ms;
  }
}

TEST(TimeOfAnExchange, HasAStandingQueueInItButNotOneLateAnswer) {
  const auto trip_with_deviation = [](std::uint32_t deviation_us) {
    Sample sample = sample_at({}, 240ms, 0s);
    sample.info.tcpi_rtt = 700'000;
    sample.info.tcpi_rttvar = deviation_us;
    return trip_of(sample).count();
  };
  EXPECT_NEAR(trip_with_deviation(20'000), 0.7, 0.05);
  EXPECT_NEAR(trip_with_deviation(600'000), 0.24, 0.01);
}

TEST(TimeOfASilence, BelongsToTheEndThatBreaksItHoursLater) {
  const auto after_an_exchange = [](bool out) { return judged({{10ms, true}, {60ms, false}, {2h, out}}, 50ms).time; };
  EXPECT_THAT(after_an_exchange(false).far_end.count(), DoubleNear(7200, 1));
  EXPECT_THAT(after_an_exchange(true).program.count(), DoubleNear(7200, 1));
}

TEST(TimeOfASilence, ThatNobodyBreaksIsTheFarEndsOnlyIfTheCommandFailed) {
  EXPECT_THAT(judged({{10ms, true}}, 50ms, 5s, true).time.far_end.count(), DoubleNear(5, 0.1));
  EXPECT_THAT(judged({{10ms, true}}, 50ms, 5s, false).time.program.count(), DoubleNear(5, 0.1));
}

/// ssh sends `burst` bytes every two seconds, and the peer renews the window at once.
Judgement upload_in_bursts(std::uint32_t burst, Seconds cpu) {
  History history(kStart);
  Connection connection;
  connection.owner = Process{.name = "ssh"};
  Sample sample = connection.first.sample = connection.last.sample = sample_at({}, 1ms, 0s);
  history.read(connection);
  for (std::uint32_t step = 0; step <= 200; ++step) {
    tcp_info& info = sample.info;
    sample.time += 40ms;
    if (step % 50 == 0) {
      info.tcpi_bytes_acked = info.tcpi_bytes_sent += burst;
      info.tcpi_data_segs_out += burst / 1448;
      info.tcpi_data_segs_in += burst / 100'000;
      info.tcpi_bytes_received += burst / 100'000 * 36UL;
      info.tcpi_delivery_rate_app_limited = 1;
    }
    info.tcpi_last_data_sent = info.tcpi_last_ack_recv = step % 50 * 40;
    info.tcpi_last_data_recv = info.tcpi_last_data_sent + 1;
    connection.take(sample);
    history.read(connection);
  }
  history.ended(connection);
  return history.finish({.time = sample.time, .cpu = cpu});
}

TEST(TimeOfASilence, ThatBothEndsBreakIsTheProgramsIfItComputed) {
  for (const std::uint32_t burst : {300'000U, 2'500'000U}) {
    const Judgement computes = upload_in_bursts(burst, 7.5s);
    EXPECT_THAT(computes.time.program.count(), DoubleNear(8, 0.5)) << burst;
    EXPECT_EQ(limit_word(computes.main()), "cpu") << burst;
    EXPECT_THAT(upload_in_bursts(burst, 1s).time.far_end.count(), DoubleNear(8, 0.5)) << burst;
  }
}

TEST(Timeline, AnIdleConnectionAndOneThatWaitsBesideAStreamTakeNothing) {
  Timeline timeline(kStart);
  timeline.add(Layer::open, kStart + 1s, kStart + 9s);
  timeline.add(Layer::stream, kStart + 2s, kStart + 6s);
  timeline.add(Layer::far_end, kStart + 2s, kStart + 7s);
  const TimeSpent time = timeline.total(kStart + 10s, false);
  EXPECT_THAT(time.unconnected.count(), DoubleNear(2, 0.1));
  EXPECT_THAT(time.moving.count(), DoubleNear(4, 0.1));
  EXPECT_THAT(time.far_end.count(), DoubleNear(1, 0.1));
  EXPECT_THAT(time.program.count(), DoubleNear(3, 0.1));
}

TEST(Timeline, ConnectionsThatWaitAtOnceShareTheTime) {
  Timeline timeline(kStart);
  for (int connection = 0; connection < 8; ++connection) {
    timeline.add(Layer::round_trips, kStart, kStart + 10s, 2s);
    timeline.add(Layer::far_end, kStart, kStart + 10s, 8s);
  }
  EXPECT_THAT(timeline.total(kStart + 10s, false).round_trips.count(), DoubleNear(2, 0.01));
}

TEST(Timeline, ThePartsAddUpToTheRunWhateverIsLaidOnIt) {
  std::mt19937 random(1);
  const auto moment = [&random] { return kStart + (std::uniform_int_distribution(-5000, 105'000)(random) * 1ms); };
  for (int round = 0; round < 50; ++round) {
    Timeline timeline(kStart);
    for (int span = 0; span < 2 * round; ++span) timeline.add(static_cast<Layer>(random() % 7), moment(), moment());
    EXPECT_THAT(timeline.total(kStart + 100s, round % 2 == 0).whole().count(), DoubleNear(100, 1e-6));
  }
}

TEST(BriefConnections, AddUpFromTheirReportsAndCountOnce) {
  History history(kStart);
  const Script request{{1ms, true}, {11ms, false}};
  for (std::uint64_t number = 0; number < 200; ++number) {
    Report report;
    report.inode = number / 2;
    report.final = true;
    report.opened = kStart + static_cast<int>(report.inode) * 25ms;
    report.time = report.opened + 22ms;
    const tcp_info info = sample_at(request, 10ms, 12ms).info;
    std::memcpy(report.raw_info.data(), &info, sizeof info);
    history.add(report);
  }
  const Judgement judgement = history.finish({kStart + 2500ms});
  EXPECT_EQ(limit_word(judgement.main()), "round-trips");
  EXPECT_THAT(explain_time(judgement), HasSubstr("About 200 exchanges at 10.0 ms, 100 of them to open connections"));
}

/// Of a sender whose path loses `share`, and which overflows a queue in every `overflow_every` readings.
std::optional<double> loss_found(double share, int overflow_every) {
  std::mt19937 random(1);
  ScatteredLoss loss;
  Sample sample;
  for (int reading = 0; reading < 200; ++reading) {
    sample.info.tcpi_data_segs_out += 150;
    sample.info.tcpi_total_retrans += std::binomial_distribution<unsigned>(150, share)(random);
    if (reading % overflow_every == 0) sample.info.tcpi_total_retrans += 70;
    loss.read(sample);
  }
  return loss.outward();
}

TEST(ScatteredLoss, LeavesOutTheSendersOvershoot) {
  for (const double share : {0.0, 0.0005, 0.002, 0.03}) {
    for (const int overflow_every : {4, 50})
      EXPECT_THAT(loss_found(share, overflow_every), Optional(DoubleNear(share, 0.4 * share))) << share;
  }
}

}  // namespace
}  // namespace nagle
