// Runs `upload`, `download` and `max_delay` on one socket, under either owner.
#pragma once

#include "drive/throttle.hpp"
#include "tcp/clamp.hpp"

namespace nagle::drive {

/// Whether the policy has a key that narrows the receive window.
inline bool narrows_window(const Settings& policy) {
  return policy.limits(Key::download) || policy.limits(Key::max_delay);
}

class Steerer {
 public:
  /// `clamp` is what try_window_clamp() found.
  Steerer(const Settings& policy, const Throttle& throttle, WindowClamp clamp);

  /// Acts on a sample. A limit of which `shares` has none holds for this connection alone.
  void step(DrivenSocket& socket, const Settings& policy, const Sample& sample, const Shares& shares);

  /// Leaves only the ceilings that are harmless with nobody steering.
  void leave(DrivenSocket& socket, const Settings& policy);
  /// Leaves none.
  void release(DrivenSocket& socket) { throttle_.apply(socket, {}); }

  [[nodiscard]] Throttle& throttle() { return throttle_; }
  [[nodiscard]] const Steering& steering() const { return steering_; }

 private:
  void warn_of_shortcomings(DrivenSocket& socket, const Settings& policy, const Sample& sample) const;

  Steering steering_;
  std::optional<RateLimit> upload_;  ///< for this connection alone
  std::optional<RateLimit> download_;
  Shares shares_;  ///< as last given
  Throttle throttle_;
  WindowClamp clamp_;
};

/// Warns of `max_rate` on a connection that mostly receives.
void watch_max_rate(DrivenSocket& socket, const Settings& policy, const Sample& sample);

/// Says that a download stays above its limit, for which RateLimit::is_exceeded() holds.
Message explain_excess(const RateLimit& download);

}  // namespace nagle::drive
