// Predicts how many writes a program will make before it next reads, from how many it made before.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/relaxed.hpp"

namespace nagle::adaptive {

class RequestLength {
 public:
  void reset() {
    for (auto* count : {&writes_, &last_, &shortest_, &misses_}) *count = 0;
  }

  void wrote() {
    if (writes_ < UINT8_MAX) writes_.add(1);
  }
  void ended() {
    if (writes_ == 0) return;
    misses_ = static_cast<std::uint8_t>(writes_ == last_ ? std::max(misses_ - 1, 0) : std::min(misses_ + 2, 16));
    shortest_ = last_ == 0 ? writes_.get() : std::min(last_.get(), writes_.get());
    last_ = writes_.get();
    writes_ = 0;
  }

  /// False also where the lengths vary too much to tell.
  [[nodiscard]] bool may_be_over() const { return misses_ <= 8 && writes_ >= shortest_; }

 private:
  Relaxed<std::uint8_t> writes_;
  Relaxed<std::uint8_t> last_;
  Relaxed<std::uint8_t> shortest_;  ///< of the last two, since two requests count as one if the read was not noticed
  Relaxed<std::uint8_t> misses_;
};

}  // namespace nagle::adaptive
