// One direction of a connection, as a series of samples shows it.
#pragma once

#include <chrono>
#include <cstdint>

#include "tcp/sample.hpp"

namespace nagle {

class Flow {
 public:
  /// A sender is held by its pacing rate, in bytes a second, and a receiver holds its peer by its window, in bytes.
  enum class End : std::uint8_t { sender, receiver };

  /// What happened between the last two samples.
  struct Step {
    Time time{};
    Span length{};
    double delivered = 0;    ///< bytes that crossed the path, whether or not they were lost after its narrowest link
    Time last_delivery{};    ///< which is known more exactly than the step's bounds
    double payload = 0;      ///< bytes that count against a rate limit
    double rtt_samples = 0;  ///< how many the kernel took, at most; with 0, rtt() is old
  };

  explicit constexpr Flow(End end) : end_(end) {}

  void advance(const Sample& sample);

  [[nodiscard]] End end() const { return end_; }
  [[nodiscard]] const Step& step() const { return step_; }
  /// The latest round trip.
  [[nodiscard]] Span rtt() const { return rtt_; }
  /// How far the mean of so many samples may be off through jitter.
  [[nodiscard]] Span error_of_mean(double samples) const;
  /// How much the round trip has jumped from step to step in the last seconds. A queue that fills or drains evenly does
  /// not count.
  [[nodiscard]] Span unevenness() const { return unevenness_; }
  [[nodiscard]] bool knows_unevenness() const { return timed_steps_ >= kFirstSteps / 2; }
  /// Whether segments were lost, or reached a receiver out of order, in about three of the last ten seconds or more.
  [[nodiscard]] bool is_lossy() const { return lossy_seconds_ > 2; }
  /// The payload's recent rate, in bytes a second.
  [[nodiscard]] double rate() const { return recent_time_ > Span{} ? recent_payload_ / recent_time_.count() : 0; }
  [[nodiscard]] double mss() const { return mss_; }
  /// What waits in the kernel; 0 for a receiver.
  [[nodiscard]] double unsent() const { return unsent_; }
  /// What a sender has on the path.
  [[nodiscard]] double in_flight() const { return in_flight_; }
  /// The least round trip that the kernel has seen, which may be a small packet's.
  [[nodiscard]] Span min_rtt() const { return min_rtt_; }

 private:
  static constexpr int kFirstSteps = 40;

  struct Counters {
    std::uint64_t delivered = 0;
    std::uint64_t payload = 0;
    std::uint32_t segments_in = 0;
    Span smoothed_rtt{};
    std::uint32_t losses = 0;
  };

  [[nodiscard]] Counters counters_of(const Sample& sample) const;
  void update_rtt(const Sample& sample, const Counters& counters);
  void update_jitter(Span rtt);
  void update_losses(const Counters& counters);
  void update_rate();

  End end_;
  Counters last_;
  Step step_;
  Span rtt_{};
  Span rtt_change_{};
  Span jitter_{};  ///< of one sample
  Span unevenness_{};
  int timed_steps_ = 0;  ///< counted only while unevenness_ is young
  double lossy_seconds_ = 0;
  Time lossy_second_{};  ///< the start of the last
  double mss_ = 0;
  double unsent_ = 0;
  double in_flight_ = 0;
  Span min_rtt_{};
  double recent_payload_ = 0;
  Span recent_time_{};
};

}  // namespace nagle
