// The decisions of `upload`, `download` and `max_delay` for one connection. It makes no system call: samples go in, and
// two ceilings come out.
#pragma once

#include "policy/settings.hpp"
#include "steer/delay_control.hpp"
#include "steer/rate_limit.hpp"

namespace nagle {

struct Ceilings {
  double rate = kNoCeiling;    ///< for pacing, in bytes a second
  double window = kNoCeiling;  ///< for receiving, in bytes
};

/// A connection's shares of the limits that cover it.
struct Shares {
  std::optional<Share> upload{};
  std::optional<Share> download{};
};

class Steering {
 public:
  /// `calendar` is the time since 1970.
  void observe(const Sample& sample, const Settings& settings, Duration calendar);
  /// Call it once after each observe().
  Ceilings decide(const Shares& shares);

  /// What may stay in force when nobody steers any more: nothing that a passing queue or a rival has caused.
  [[nodiscard]] Ceilings lasting(const Settings& settings) const;

  [[nodiscard]] const Flow& sending() const { return sending_; }
  [[nodiscard]] const Flow& receiving() const { return receiving_; }
  /// Whether data moved or waited in the last step.
  [[nodiscard]] bool has_traffic() const;
  /// The same, but a few bytes count only under a ceiling.
  [[nodiscard]] bool is_busy() const;
  [[nodiscard]] bool gives_way() const { return sending_delay_.gives_way() || receiving_delay_.gives_way(); }

 private:
  Flow sending_{Flow::End::sender};
  Flow receiving_{Flow::End::receiver};
  DelayControl sending_delay_;
  DelayControl receiving_delay_;
  WindowForRate window_;
};

}  // namespace nagle
