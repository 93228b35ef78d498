// Puts ceilings on a socket, as its pacing rate and its window clamp, and takes them off again.
#pragma once

#include "drive/socket.hpp"
#include "steer/steering.hpp"

namespace nagle::drive {

class Throttle {
 public:
  /// `found` is the socket's pacing rate before it is steered. On a shared socket it counts as another driver's
  /// ceiling, since nothing tells that from a program's rate, and nobody else may be left to lift it.
  Throttle(const Settings& policy, std::int64_t found, bool is_shared);

  /// Whether the kernel may have something else in force. It widens the window whenever it tunes the receive buffer.
  [[nodiscard]] bool is_due(Ceilings ceilings, const Steering& steering, const Sample& sample) const;

  /// A lower rate that the program or `max_rate` has set stays. Without a descriptor, nothing happens.
  void apply(DrivenSocket& socket, Ceilings ceilings);

  /// 0, or the error with which the kernel has refused that kind of ceiling. It is not asked again.
  [[nodiscard]] int rate_error() const { return rate_error_; }
  [[nodiscard]] int window_error() const { return window_error_; }

  /// The policy has changed. `own` is the program's pacing rate, and any other that is `found` counts as a ceiling.
  void change_policy(const Settings& policy, std::int64_t own, std::int64_t found);

  /// The program has just set a pacing rate. It stays only if it is below the ceiling.
  void program_set_rate(DrivenSocket& socket);

 private:
  [[nodiscard]] Ceilings without_refused(Ceilings ceilings) const;
  [[nodiscard]] bool holds_max_rate() const { return has_max_rate_ && rate_error_ == 0; }
  int set_rate(DrivenSocket& socket, double ceiling);

  Ceilings in_force_;
  bool has_max_rate_;
  std::int64_t own_rate_;   ///< what holds without steering
  std::int64_t last_rate_;  ///< as the kernel was last known to have it
  int rate_error_ = 0;
  int window_error_ = 0;
};

}  // namespace nagle::drive
