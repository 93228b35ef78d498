// A model of a path, a round trip at a time: one queue, random loss, a cubic neighbour, and a sender under `auto`. It
// is quick, and far from exact; figures come from the kernel.
#pragma once

#include <cmath>
#include <deque>
#include <random>
#include <string>
#include <vector>

#include "control/path_control.hpp"

namespace nagle::test {

struct ModelCubic {
  double window = 10;
  double threshold = INT32_MAX;
  double window_at_loss = 0;
  double since_loss = 0;

  void advance(double lost, double seconds) {
    since_loss += seconds;
    if (lost > 0) {
      window_at_loss = window;
      threshold = window = std::max(0.7 * window, 2.0);
      since_loss = 0;
    } else if (window < threshold) {
      window *= 2;
    } else {
      const double curve = window_at_loss + 0.4 * std::pow(since_loss - std::cbrt(0.75 * window_at_loss), 3);
      window = std::max(window + 0.53, std::min(curve, 1.5 * window));
    }
  }
};

/// Version 1, which takes no notice of loss.
struct ModelBbr {
  std::deque<double> rates;  ///< segments a second, in the last ten round trips
  double plateau = 0;
  int flat_rounds = 0;
  std::size_t round = 0;

  [[nodiscard]] double rate() const { return *std::ranges::max_element(rates); }
  [[nodiscard]] bool is_starting() const { return flat_rounds < 3; }
  [[nodiscard]] double gain() const { return is_starting() ? 2 : round % 8 == 0 ? 1.25 : round % 8 == 1 ? 0.75 : 1; }
  void advance(double delivered) {
    ++round;
    rates.push_back(delivered);
    if (rates.size() > 10) rates.pop_front();
    if (!is_starting()) return;
    flat_rounds = rate() >= 1.25 * plateau ? 0 : flat_rounds + 1;
    if (flat_rounds == 0) plateau = rate();
  }
};

class ModelPath {
 public:
  static constexpr double kMss = 1448;

  double mbit = 50;
  double rtt = 0.04;
  double queue = 20;
  double loss = 0;
  bool has_neighbour = false;
  bool is_controlled = true;
  bool may_pace = true;
  bool grants_bbr = true;
  Sample sample{.time = Time{std::chrono::hours{1}}, .congestion = CongestionName::of("cubic")};
  PathControl control;
  std::vector<Decision> decisions;

  explicit ModelPath(Verdicts& verdicts, unsigned seed = 1) : verdicts_(verdicts), random_(seed) {
    sample.info.tcpi_snd_mss = static_cast<std::uint32_t>(kMss);
    sample.info.tcpi_max_pacing_rate = UINT64_MAX;
    sample.info.tcpi_rto = 240'000;
    sample.info.tcpi_notsent_bytes = 500'000;
  }

  /// Parts of the link's rate.
  struct Shares {
    double own = 0;
    double neighbour = 0;
  };
  Shares run(double seconds) {
    Shares shares;
    for (double passed = 0; passed < seconds;) passed += advance(shares);
    return {shares.own / capacity() / seconds, shares.neighbour / capacity() / seconds};
  }

  [[nodiscard]] bool is_on_bbr() const { return sample.congestion.view() == "bbr"; }
  void take_sample() {
    control.advance(sample, may_pace, verdicts_, [this](const Decision& decision) { return carry_out(decision); });
  }
  void abandon() {
    control.abandon([this](const Decision& decision) { return carry_out(decision); });
  }

 private:
  [[nodiscard]] double capacity() const { return mbit * 125'000 / kMss; }

  bool carry_out(const Decision& decision) {
    decisions.push_back(decision);
    if (decision.key == Key::max_rate) {
      sample.info.tcpi_max_pacing_rate = static_cast<std::uint64_t>(decision.value.number);
      return true;
    }
    if (!grants_bbr) return false;
    sample.congestion = CongestionName::of(decision.value.name.data());
    const double window = sample.info.tcpi_snd_cwnd;
    bbr_ = {.rates = {window / last_rtt_}};
    cubic_ = {.window = window, .threshold = window, .window_at_loss = window};
    return true;
  }

  /// One round trip. Returns its length.
  double advance(Shares& shares) {
    const double pace = std::min(is_on_bbr() ? bbr_.gain() * bbr_.rate() : 1e9,
                                 static_cast<double>(sample.info.tcpi_max_pacing_rate) / kMss);
    const double window = is_on_bbr() ? std::max(2 * bbr_.rate() * rtt, 4.0) : cubic_.window;
    const double own = std::ceil(std::min(window, pace * last_rtt_));
    const double other = has_neighbour ? std::ceil(neighbour_.window) : 0;
    const double waiting = std::max(own + other - capacity() * rtt, 0.0);
    const double chance = std::min(loss + std::max(waiting - queue, 0.0) / (own + other), 1.0);
    const auto lost_of = [&](double sent) {
      return std::binomial_distribution(static_cast<int>(sent), chance)(random_);
    };
    const double lost = lost_of(own);
    const double other_lost = lost_of(other);
    last_rtt_ = rtt + std::min(waiting, queue) / capacity();
    is_on_bbr() ? bbr_.advance((own - lost) / last_rtt_) : cubic_.advance(lost, last_rtt_);
    if (has_neighbour) neighbour_.advance(other_lost, last_rtt_);
    shares.own += own - lost;
    shares.neighbour += other - other_lost;

    tcp_info& info = sample.info;
    const auto whole = [](double number) { return static_cast<std::uint32_t>(number); };
    sample.time += std::chrono::microseconds{whole(last_rtt_ * 1e6)};
    sample.bbr_rate = is_on_bbr() ? whole(bbr_.rate() * kMss) : 0;
    info.tcpi_rtt = whole(last_rtt_ * 1e6);
    info.tcpi_min_rtt = whole(rtt * 1e6);
    info.tcpi_busy_time += info.tcpi_rtt;
    info.tcpi_data_segs_out += whole(own);
    info.tcpi_total_retrans += whole(lost);
    info.tcpi_delivered += whole(own - lost);
    info.tcpi_delivery_rate = info.tcpi_pacing_rate = whole(own * kMss / last_rtt_);
    info.tcpi_snd_cwnd = whole(is_on_bbr() ? window : cubic_.window);
    info.tcpi_unacked = is_on_bbr() ? whole(own) : info.tcpi_snd_cwnd;
    info.tcpi_snd_ssthresh = !is_on_bbr() ? whole(cubic_.threshold) : bbr_.is_starting() ? INT32_MAX : whole(own);
    // A writer that fills its buffer wakes seldom, and under bbr that buffer is larger.
    if (is_controlled && ++rounds_ % (is_on_bbr() ? 4 : 2) == 0) take_sample();
    return last_rtt_;
  }

  Verdicts& verdicts_;
  std::mt19937 random_;
  ModelCubic cubic_;
  ModelCubic neighbour_;
  ModelBbr bbr_;
  double last_rtt_ = 0.04;
  int rounds_ = 0;
};

}  // namespace nagle::test
