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

  [[nodiscard]] bool is_crowded() const { return shortfalls_ >= 2; }
  /// The highest rate that the path has lately kept up, in bytes a second.
  [[nodiscard]] double top() const { return std::max(top_, earlier_top_); }

 private:
  double last_rate_ = 0;
  double top_ = 0;  ///< since `since_`
  double earlier_top_ = 0;
  Time since_{};
  Span least_added_rtt_ = Span::max();
  int shortfalls_ = 0;
};

}  // namespace nagle
