// Notices another sender on the path by the rate that it takes. Loss cannot show one that has been pushed aside, since
// its few losses pass for the path's own. But a wired path that is full gives the same rate every time, unless it is
// shared.
#pragma once

#include "control/period.hpp"

namespace nagle {

class Crowding {
 public:
  /// Takes every period.
  void see(const Period& period, Time time);
  /// Takes those in which the path was surely full.
  void was_full(const Period& period);

  /// Whether the round trip has come close to its least. A radio's does not, and its rate varies by itself.
  [[nodiscard]] bool is_wired(const Period& period) const { return least_added_rtt_ < time_of(1.5, period); }
  /// Whether packets waited, by a finer measure than the period's own, which has to allow for a radio.
  [[nodiscard]] bool shows_queue(const Period& period) const {
    return is_wired(period) && period.added_rtt > time_of(2, period) + 0.02 * period.min_rtt;
  }
  /// Whether the path is so slow and short that a neighbour takes up any room within a period, and shows no queue when
  /// it does. Its losses then cannot be told from the path's own.
  [[nodiscard]] bool is_blind() const { return is_blind_; }
  [[nodiscard]] bool is_crowded() const { return shortfalls_ >= 2; }
  /// The highest rate that the path has lately kept up, in bytes a second.
  [[nodiscard]] double top() const { return std::max(top_, earlier_top_); }

 private:
  /// What so many packets add to a round trip, with the noise of two hosts.
  [[nodiscard]] Span time_of(double packets, const Period& period) const {
    return std::chrono::microseconds{1500} + Span(packets * period.mss / std::max(top(), period.rate));
  }

  double last_rate_ = 0;
  double top_ = 0;  ///< since `since_`
  double earlier_top_ = 0;
  Time since_{};
  Span least_added_rtt_ = Span::max();
  int shortfalls_ = 0;
  bool has_queued_ = false;
  bool has_overflowed_ = false;
  bool is_blind_ = false;
};

}  // namespace nagle
