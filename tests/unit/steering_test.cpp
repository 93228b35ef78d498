// The controllers of delay and rate, on the traces of a model: a path with one queue, and senders that keep to a window
// and a pacing rate.
#include "steer/steering.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <deque>
#include <random>

namespace nagle {
namespace {

using namespace std::chrono_literals;
using testing::DoubleNear;
using End = Flow::End;

constexpr double kSegment = 1448;
constexpr double kMbit = 125'000;
constexpr Span kTick = 1ms;

Settings setting(Key key, std::int64_t number) {
  Settings settings;
  settings[key] = Value::of(number);
  return settings;
}

class Bottleneck {
 public:
  double rate = 16 * kMbit;
  Span rtt = 20ms;
  Span jitter{};
  /// As in the lab: a radio passes packets on in bursts, after pauses of this mean length in each direction, and twice
  /// a second its rate is drawn anew, up to `fade` lower.
  Span pause{};
  double fade = 0;
  double losses_each_second = 0;  ///< they show in the counters, and slow nothing
  double neighbours_window = 0;

  Bottleneck(End end, const Settings& settings, std::size_t connections = 1)
      : end_(end), settings_(settings), connections_(connections) {
    const Key key = end == End::sender ? Key::upload : Key::download;
    if (settings.limits(key)) limit_.emplace(static_cast<double>(settings[key].number));
  }

  struct Means {
    double mbit;
    double queue_ms;
  };

  Means run(Span length) {
    const double before = delivered_;
    Span queue{};
    const int ticks = static_cast<int>(length / kTick);
    for (int tick = 0; tick < ticks; ++tick) {
      advance();
      queue += wait();
    }
    return {(delivered_ - before) / length.count() / kMbit, queue / ticks / 1ms};
  }

  /// Draws other pauses.
  void seed(unsigned number) { pausing_ = {std::mt19937{2 * number}, std::mt19937{2 * number + 1}}; }

  /// The application writes no faster than this.
  void slow_down(std::size_t connection, double most) { connections_.at(connection).most = most; }
  [[nodiscard]] const Steering& steering() const { return connections_.front().steering; }

  [[nodiscard]] const Ceilings& ceilings() const { return connections_.front().ceilings; }

 private:
  struct Parcel {
    Span sent;
    Span back;
    double bytes;
  };
  struct Stream {
    std::deque<Parcel> on_path;
    double credit = 0;
    double sent = 0;
    double delivered = 0;
    double window = 10 * kSegment;
    double most = kNoCeiling;
    std::uint32_t segments = 0;
    Span smoothed{};
    Span last_delivery{};
    Steering steering;
    Ceilings ceilings;
  };

  /// The first of a direction's bursts from `time` on. Times must come in order.
  Span burst_after(Span time, std::size_t direction) {
    if (pause == Span{}) return time;
    Span& burst = bursts_.at(direction);
    while (burst < time) burst += pause * std::exponential_distribution(1.0)(pausing_.at(direction));
    return burst;
  }

  [[nodiscard]] Span wait() const { return std::max(busy_until_ - time_, Span{}); }

  void send(Stream& stream, double window) {
    const double pace = std::min({stream.ceilings.rate, stream.most, 2 * window / rtt.count()});
    stream.credit = std::min(stream.credit, kSegment) + pace * kTick.count();
    const double bytes =
        kSegment * std::floor(std::min(window - (stream.sent - stream.delivered), stream.credit) / kSegment);
    if (bytes <= 0) return;
    stream.credit -= bytes;
    busy_until_ = time_ + wait() + Span(bytes / (rate * strength_));
    stream.on_path.push_back({time_, burst_after(burst_after(busy_until_, 0) + rtt, 1), bytes});
    stream.sent += bytes;
  }

  double receive(Stream& stream) {
    const double before = stream.delivered;
    for (; !stream.on_path.empty() && stream.on_path.front().back <= time_; stream.on_path.pop_front()) {
      const Parcel& parcel = stream.on_path.front();
      stream.delivered += parcel.bytes;
      stream.last_delivery = time_;
      for (; stream.segments < stream.delivered / kSegment; ++stream.segments) {
        const Span sample = parcel.back - parcel.sent + jitter * std::uniform_real_distribution(-1.0, 1.0)(random_);
        stream.smoothed = stream.smoothed == Span{} ? sample : stream.smoothed + (sample - stream.smoothed) / 8;
      }
    }
    // Slow start, until the window would add 300 ms.
    stream.window = std::min(stream.window + stream.delivered - before, rate * (rtt + 300ms).count());
    return stream.delivered - before;
  }

  [[nodiscard]] Sample sample_of(const Stream& stream) const {
    Sample sample{.time = Time{} + 1h + std::chrono::duration_cast<Duration>(time_)};
    tcp_info& info = sample.info;
    info.tcpi_snd_mss = info.tcpi_advmss = info.tcpi_rcv_mss = static_cast<std::uint32_t>(kSegment);
    info.tcpi_rtt = info.tcpi_min_rtt = static_cast<std::uint32_t>(first_rtt_ / 1us);
    info.tcpi_last_ack_recv = info.tcpi_last_data_recv =
        static_cast<std::uint32_t>((time_ - stream.last_delivery) / 1ms);
    info.tcpi_segs_in = info.tcpi_data_segs_in = stream.segments;
    info.tcpi_total_retrans = info.tcpi_rcv_ooopack = static_cast<std::uint32_t>(losses_each_second * time_.count());
    const auto smoothed = static_cast<std::uint32_t>(stream.smoothed / 1us);
    if (end_ == End::receiver) {
      info.tcpi_bytes_received = static_cast<std::uint64_t>(stream.delivered);
      info.tcpi_rcv_rtt = smoothed;
    } else {
      info.tcpi_bytes_sent = static_cast<std::uint64_t>(stream.sent);
      info.tcpi_bytes_acked = static_cast<std::uint64_t>(stream.delivered);
      info.tcpi_notsent_bytes = stream.most == kNoCeiling ? 100'000 : 0;
      if (smoothed != 0) info.tcpi_rtt = smoothed;
    }
    return sample;
  }

  void steer() {
    RateLimit::Load load;
    for (Stream& stream : connections_) {
      stream.steering.observe(sample_of(stream), settings_, 1h + std::chrono::duration_cast<Duration>(time_));
      const Flow& flow = end_ == End::sender ? stream.steering.sending() : stream.steering.receiving();
      load.add(flow);
      if (limit_) limit_->charge(flow);
    }
    Shares shares;
    if (limit_) {
      limit_->advance(sample_of(connections_.front()).time, load);
      (end_ == End::sender ? shares.upload : shares.download) = limit_->share();
    }
    for (Stream& stream : connections_) stream.ceilings = stream.steering.decide(shares);
  }

  void advance() {
    if (ticks_ == 0) first_rtt_ = rtt;
    if (ticks_ % 20 == 0) steer();
    if (ticks_ % 500 == 0) strength_ = 1 - fade * std::uniform_real_distribution(0.0, 1.0)(fading_);
    time_ = ++ticks_ * kTick;
    receive(neighbour_);
    send(neighbour_, neighbours_window);
    for (Stream& stream : connections_) {
      delivered_ += receive(stream);
      send(stream, std::min(stream.window, stream.ceilings.window));
    }
  }

  End end_;
  Settings settings_;
  std::vector<Stream> connections_;
  Stream neighbour_;
  std::optional<RateLimit> limit_;
  // NOLINTBEGIN(cert-msc32-c,cert-msc51-cpp): the trace must repeat
  std::mt19937 random_{1};
  std::mt19937 fading_{2};
  std::array<std::mt19937, 2> pausing_{std::mt19937{3}, std::mt19937{4}};
  // NOLINTEND(cert-msc32-c,cert-msc51-cpp)
  std::array<Span, 2> bursts_{};
  double strength_ = 1;
  std::int64_t ticks_ = 0;
  Span time_{};
  Span first_rtt_{};
  Span busy_until_{};
  double delivered_ = 0;
};

const Settings kTenMilliseconds = setting(Key::max_delay, 10'000);

class EitherEnd : public testing::TestWithParam<End> {
 protected:
  [[nodiscard]] static Settings limit(double mbit) {
    return setting(GetParam() == End::sender ? Key::upload : Key::download, static_cast<std::int64_t>(mbit * kMbit));
  }
};
INSTANTIATE_TEST_SUITE_P(, EitherEnd, testing::Values(End::sender, End::receiver),
                         [](const auto& test) { return test.param == End::sender ? "Sender" : "Receiver"; });

void expect_full_with_short_queue(Bottleneck& path) {
  const Bottleneck::Means means = path.run(10s);
  EXPECT_GT(means.mbit, 0.9 * path.rate / kMbit);
  EXPECT_LT(means.queue_ms, 15);
}

TEST_P(EitherEnd, APlainTransferFillsTheModelsQueue) {
  Bottleneck path(GetParam(), {});
  EXPECT_GT(path.run(10s).queue_ms, 250);
}

TEST_P(EitherEnd, MaxDelayFillsAnyLinkWithAShortQueue) {
  for (const double mbit : {2, 20, 200}) {
    for (const Span rtt : {5ms, 40ms, 150ms}) {
      SCOPED_TRACE(testing::Message() << mbit << " Mbit/s, " << rtt / 1ms << " ms");
      Bottleneck path(GetParam(), kTenMilliseconds);
      path.rate = mbit * kMbit;
      path.rtt = rtt;
      path.run(5s);
      expect_full_with_short_queue(path);
    }
  }
}

TEST_P(EitherEnd, TheQueueOfEightConnectionsDoesNotCreep) {
  Bottleneck path(GetParam(), kTenMilliseconds, 8);
  path.run(300s);
  expect_full_with_short_queue(path);
}

TEST_P(EitherEnd, GivesWayToANeighbourWhicheverCameFirstAndComesBack) {
  for (const Span alone_for : {0s, 5s}) {
    Bottleneck path(GetParam(), kTenMilliseconds);
    if (alone_for > 0s) path.run(alone_for);
    path.neighbours_window = 400'000;
    path.run(3s);
    EXPECT_LT(path.run(60s).mbit, 0.15 * 16);
    path.neighbours_window = 0;
    path.run(5s);
    expect_full_with_short_queue(path);
    EXPECT_FALSE(path.steering().gives_way());
  }
}

TEST_P(EitherEnd, FollowsANewRateAndANewRoute) {
  Bottleneck path(GetParam(), kTenMilliseconds);
  path.run(5s);
  for (const auto& [mbit, rtt] : {std::pair(4, 20ms), {40, 20ms}, {40, 90ms}, {40, 10ms}}) {
    SCOPED_TRACE(testing::Message() << mbit << " Mbit/s, " << rtt.count() << " ms");
    path.rate = mbit * kMbit;
    path.rtt = rtt;
    path.run(10s);
    expect_full_with_short_queue(path);
  }
}

TEST_P(EitherEnd, DoesNotTakeJitterForAQueue) {
  Bottleneck path(GetParam(), kTenMilliseconds);
  path.rtt = 60ms;
  path.jitter = 20ms;
  path.run(5s);
  EXPECT_GT(path.run(30s).mbit, 0.8 * 16);
}

Bottleneck radio(End end, const Settings& settings) {
  Bottleneck path(end, settings);
  path.rate = 20 * kMbit;
  path.rtt = 60ms;
  path.pause = 10ms;
  path.fade = 0.6;
  return path;
}

TEST_P(EitherEnd, KeepsARadioBusyWithAPartOfAPlainTransfersQueue) {
  const Bottleneck::Means plain = radio(GetParam(), {}).run(60s);
  const Bottleneck::Means steered = radio(GetParam(), kTenMilliseconds).run(60s);
  EXPECT_GT(steered.mbit, 0.85 * plain.mbit);
  EXPECT_LT(steered.queue_ms, plain.queue_ms / 4);
}

TEST_P(EitherEnd, APauseInItsFirstRoundsDoesNotHoldItDownOnARadio) {
  std::vector<double> rates;
  for (unsigned seed = 0; seed < 100; ++seed) {
    Bottleneck path = radio(GetParam(), kTenMilliseconds);
    path.pause = 15ms;
    path.seed(seed);
    rates.push_back(path.run(10s).mbit);
  }
  std::ranges::sort(rates);
  EXPECT_GT(rates[0], 0.3 * 14);
  EXPECT_GT(rates[3], 0.65 * 14);
}

TEST_P(EitherEnd, GivesWayOnARadioWhicheverCameFirst) {
  for (const Span alone_for : {0s, 5s}) {
    std::vector<double> rates;
    for (unsigned seed = 0; seed < 15; ++seed) {
      Bottleneck path = radio(GetParam(), kTenMilliseconds);
      path.seed(seed);
      if (alone_for > 0s) path.run(alone_for);
      path.neighbours_window = 400'000;
      path.run(3s);
      rates.push_back(path.run(60s).mbit);
    }
    std::ranges::sort(rates);
    // One run says little. A neighbour that came first has hidden the base delay, and keeps less.
    EXPECT_LT(rates[rates.size() / 2], (alone_for > 0s ? 0.15 : 0.2) * 14) << alone_for.count();
  }
}

TEST_P(EitherEnd, AllowsItselfNoLongerQueueOnARadioThatLosesPackets) {
  Bottleneck lossy = radio(GetParam(), kTenMilliseconds);
  lossy.losses_each_second = 1;
  EXPECT_LT(lossy.run(60s).queue_ms, 0.7 * radio(GetParam(), kTenMilliseconds).run(60s).queue_ms);
}

TEST_P(EitherEnd, ALimitHoldsTheTotalAndPassesOnWhatOneLeaves) {
  Bottleneck path(GetParam(), limit(8), 4);
  EXPECT_THAT(path.run(10s).mbit, DoubleNear(8, 0.4));
  for (const std::size_t connection : {0U, 1U, 2U}) path.slow_down(connection, 0.2 * kMbit);
  EXPECT_THAT(path.run(10s).mbit, DoubleNear(8, 0.4));
}

TEST_P(EitherEnd, APauseEarnsNoBurst) {
  Bottleneck path(GetParam(), limit(8));
  path.run(2s);
  path.slow_down(0, 0);
  path.run(30s);
  path.slow_down(0, kNoCeiling);
  EXPECT_THAT(path.run(10s).mbit, DoubleNear(8, 0.4));
}

TEST_P(EitherEnd, ACeilingEndsOnceAConnectionThatGaveWayGoesQuiet) {
  for (const double rate : {0.0, 5000.0}) {
    Bottleneck path(GetParam(), kTenMilliseconds);
    path.run(3s);
    path.neighbours_window = 400'000;
    path.run(5s);
    path.slow_down(0, rate);
    path.neighbours_window = 0;
    path.run(9s);
    EXPECT_EQ(std::min(path.ceilings().rate, path.ceilings().window), kNoCeiling) << rate;
  }
}

TEST(Steering, AConnectionThatGaveWayIsNotLeftCrawling) {
  Bottleneck path(End::sender, kTenMilliseconds);
  path.run(5s);
  path.neighbours_window = 400'000;
  path.run(5s);
  ASSERT_TRUE(path.steering().gives_way());
  EXPECT_EQ(path.steering().lasting(kTenMilliseconds).rate, kNoCeiling);
}

}  // namespace
}  // namespace nagle
