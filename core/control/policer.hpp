// Recognises a policer behind which bbr has nothing to gain, so that the program's algorithm keeps the path.
#pragma once

#include "control/path_loss.hpp"

namespace nagle {

class Policer {
 public:
  /// Takes a period in which bbr overran a wire that has never shown a queue. `former_rate` is the best that the
  /// program's algorithm reached. Returns whether that should come back.
  bool recognise(const Period& period, const PathLoss& loss, double former_rate, Time time) {
    // On so small a path a neighbour takes up any room within a period, and its losses cannot be told from the path's
    // own. That it is a policer is sure only if a packet takes long enough for a queue to show.
    constexpr double kSmallWindow = 36;
    const bool is_small = period.window_at(period.rate) < kSmallWindow &&
                          period.packet_time > std::chrono::milliseconds{1} && period.added_rtt < period.time_of(0.5);
    const bool has_gained_nothing = rate_ == 0 && loss.lost() < 2 && period.rate < 1.15 * former_rate;
    if (!is_small && !has_gained_nothing) return false;
    rate_ = period.rate;
    found_ = time;
    is_small_ = is_small;
    return true;
  }
  /// A long job may have moved to another link.
  void forget_if_old(Time time) {
    if (time - found_ > std::chrono::minutes{5}) *this = {};
  }

  [[nodiscard]] bool is_known() const { return rate_ > 0; }
  /// Whether the rate is so near the policer's that the period's losses are the policer's too.
  [[nodiscard]] bool explains(const Period& period) const { return is_about(period, 0.7); }
  /// Whether bbr should not be tried again yet. Below half of the rate there is a neighbour or loss.
  [[nodiscard]] bool leaves_nothing_to_gain(const Period& period, Time time) const {
    return is_about(period, is_small_ && time - found_ < std::chrono::seconds{30} ? 0 : 0.5);
  }

 private:
  [[nodiscard]] bool is_about(const Period& period, double least_part) const {
    return period.rate > least_part * rate_ && period.rate < 1.5 * rate_;
  }

  double rate_ = 0;  ///< 0 unless one has been recognised
  Time found_{};
  bool is_small_ = false;
};

}  // namespace nagle
