// Notices another sender on the path by the rate that it takes. Loss cannot show one that has been pushed aside, since
// its few losses pass for the path's own. But a full path gives the same rate every time, unless it is shared or a
// radio.
#pragma once

#include "control/period.hpp"

namespace nagle {

class Crowding {
 public:
  /// Takes every period.
  void add(const Period& period, Time time);
  /// Takes the same period again, if it was one of congestion. It counts once, however often it is given.
  void add_congestion(const Period& period, bool is_policed);
  /// What seemed to be congestion was the path's own loss.
  void acquit() { shortfalls_ = 0; }

  [[nodiscard]] bool is_crowded() const { return shortfalls_ >= 2; }
  /// The highest rate that the path has lately kept up, in bytes a second.
  [[nodiscard]] double top() const { return std::max(top_, earlier_top_); }
  /// Whether congestion has ever come with a queue. Behind a policer it does not.
  [[nodiscard]] bool has_queued() const { return has_queued_; }
  /// Whether the last period lost several segments after two that lost none, as a lone sender's does at a policer.
  [[nodiscard]] bool loss_was_sudden() const { return loss_was_sudden_; }

 private:
  double last_rate_ = 0;
  double top_ = 0;  ///< since `top_since_`
  double earlier_top_ = 0;
  Time top_since_{};
  double even_rate_ = 0;  ///< the path has been full at this one since `even_since_`
  Time even_since_{};
  double rounds_unjudged_ = 0;
  int periods_unjudged_ = 0;
  int shortfalls_ = 0;
  int clean_periods_ = 0;
  bool is_even_ = false;
  bool has_been_near_least_ = false;
  bool has_queued_ = false;
  bool follows_clean_period_ = false;
  bool loss_was_sudden_ = false;
};

}  // namespace nagle
