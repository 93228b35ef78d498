// Keeps the unsent queue short while the peer talks, since whatever is said to it joins the back of that queue.
#pragma once

#include "control/decision.hpp"

namespace nagle {

class UnsentQueue {
 public:
  /// `duplex`: when the program last waited for room to write, it waited for input too.
  void advance(const Sample& sample, bool duplex, DecisionSink sink);
  /// The value for TCP_NOTSENT_LOWAT, in KiB; 0 for the kernel's long queue.
  [[nodiscard]] std::uint16_t limit_kib() const { return limit_kib_; }

 private:
  std::uint16_t limit_kib_ = 0;
  std::uint32_t segments_in_ = 0;
  Time last_talk_{};
  Time last_fit_{};  ///< when the limit last was not too long for the rate
};

}  // namespace nagle
