#pragma once

#include <algorithm>

#include "support/time.hpp"

namespace nagle {

/// A token bucket, which starts full and may be overdrawn.
class Allowance {
 public:
  Allowance(double per_second, double most) : per_second_(per_second), most_(most), left_(most) {}

  void spend(double amount) { left_ -= amount; }

  [[nodiscard]] bool remains() {
    const Clock::time_point time = Clock::now();
    left_ = std::min(most_, left_ + per_second_ * Seconds(time - refilled_).count());
    refilled_ = time;
    return left_ > 0;
  }

 private:
  double per_second_;
  double most_;
  double left_;
  Clock::time_point refilled_ = Clock::now();
};

}  // namespace nagle
