// Cuts a connection's samples into periods that are long enough to judge.
#pragma once

#include "tcp/sample.hpp"

namespace nagle {

/// What a sender did and met in a round trip or more.
struct Period {
  /// bbr cannot be held back on a path of fewer, since it keeps four in flight.
  static constexpr double kFewPackets = 5;

  double sent = 0;  ///< segments whose fate has become known
  double lost = 0;
  double rate = 0;    ///< bytes delivered in a second of sending
  double rounds = 0;  ///< its time of sending, in round trips
  double mss = 0;
  Span min_rtt{};
  /// The smoothed round trip, less what jitter explains: the highest of the period's samples, and that of its last.
  Span peak_rtt{};
  Span last_rtt{};
  /// By how much that of its last sample exceeded the least, through a queue or jitter.
  Span added_rtt{};
  /// What a segment takes at the highest rate so far. That is never forgotten: a neighbour lowers the rate too, and its
  /// queue must not pass for the time of a packet.
  Span packet_time{};
  /// The smoothed round trip has been close to the least, which a radio's never is.
  bool is_wired = false;
  /// The path never ran empty, as it does between files.
  bool is_unbroken = false;
  /// The program always had data waiting and the peer had room, so `rate` is what the sender and the path allowed.
  bool is_full_time = false;

  [[nodiscard]] double loss() const { return sent > 0 ? std::min(lost / sent, 1.0) : 0; }
  /// The segments in flight at a rate, with no queue.
  [[nodiscard]] double window_at(double any_rate) const { return any_rate * min_rtt.count() / mss; }

  /// Whether `rtt` exceeds the least by this part of it, and by more than a delayed ACK or a busy peer could add.
  [[nodiscard]] bool exceeds(Span rtt, double part) const {
    return rtt - min_rtt > std::max<Span>(part * min_rtt + std::chrono::milliseconds{2}, Span(2 * mss / rate));
  }
  /// What so many waiting packets add to a round trip, with the noise of two hosts.
  [[nodiscard]] Span time_of(double packets) const { return std::chrono::microseconds{1500} + packets * packet_time; }
  /// A finer measure than the others, which have to allow for a radio. It sees a queue of a few packets.
  [[nodiscard]] bool had_queue_on_wire() const { return is_wired && added_rtt > time_of(2) + 0.02 * min_rtt; }
  [[nodiscard]] bool had_trace_of_queue() const { return exceeds(peak_rtt, 0.02) || had_queue_on_wire(); }
  /// Whether packets waited somewhere, so that the path was full.
  [[nodiscard]] bool had_queue() const { return exceeds(peak_rtt, 0.1); }
  /// Whether so many did that cubic would keep the path full, even just after a loss.
  [[nodiscard]] bool had_deep_queue() const { return exceeds(peak_rtt, 0.4); }
  /// Whether its losses may have come from a full queue.
  [[nodiscard]] bool may_have_overflowed() const { return had_queue() || had_queue_on_wire(); }
};

class PeriodMeter {
 public:
  /// Gives the period that this sample ends, if that has lasted for so many round trips. The first one begins with the
  /// connection.
  std::optional<Period> advance(const Sample& sample, double least_rounds);

 private:
  Time start_{};
  std::uint32_t lost_ = 0;  ///< these four are the kernel's totals at the start
  std::uint32_t delivered_ = 0;
  std::uint64_t busy_us_ = 0;
  std::uint64_t held_us_ = 0;
  Span peak_rtt_{};
  Span least_added_rtt_ = Span::max();
  double best_rate_ = 0;
  bool had_backlog_ = false;
  bool had_flight_ = false;
};

}  // namespace nagle
