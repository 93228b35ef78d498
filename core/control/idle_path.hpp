// Finds out whether the program's congestion control leaves the path idle while data waits.
#pragma once

#include "control/path_loss.hpp"

namespace nagle {

class IdlePath {
 public:
  /// Returns whether it has done so for long enough. The path's own losses go to `loss`.
  bool advance(const Period& period, const Sample& sample, PathLoss& loss);

  /// Whether the last loss came alone and with no queue, as the path's own do.
  [[nodiscard]] bool last_loss_was_lone() const { return last_loss_was_lone_; }
  /// Whether many segments were lost at once in the last period.
  [[nodiscard]] bool was_burst() const { return was_burst_; }
  /// Whether many segments were ever lost at once, as at a full queue or a policer.
  [[nodiscard]] bool has_seen_burst() const { return has_seen_burst_; }

 private:
  void count_losses(const Period& period, const Sample& sample, PathLoss& loss);

  Span peak_rtt_{};
  double idle_rounds_ = 0;
  bool has_begun_ = false;
  bool last_loss_was_lone_ = false;
  bool was_burst_ = false;
  bool has_seen_burst_ = false;
  bool had_full_queue_ = false;
};

/// Finds the pauses after which the kernel would start slowly again, which bbr does not.
class Pauses {
 public:
  /// Returns whether the program has just gone on after one.
  bool advance(const Sample& sample);
  [[nodiscard]] bool has_recent(Time time) const { return last_ != Time{} && time - last_ < std::chrono::seconds{30}; }

 private:
  Time last_{};
  bool is_paused_ = false;
};

}  // namespace nagle
