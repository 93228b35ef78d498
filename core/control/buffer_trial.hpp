// Gives a buffer that the program fixed back to the kernel's autotuning, if it is what limits the rate.
#pragma once

#include "control/decision.hpp"

namespace nagle {

class BufferTrial {
 public:
  /// `key` is sndbuf or rcvbuf.
  explicit constexpr BufferTrial(Key key) : key_(key) {}

  void advance(const Sample& sample, DecisionSink sink);
  void abandon(DecisionSink sink);
  [[nodiscard]] bool in_trial() const { return windows_left_ > 0; }

 private:
  Key key_;
  bool tried_ = false;
  std::uint8_t windows_left_ = 0;
  std::uint32_t fixed_size_ = 0;
  Time window_start_{};
  std::uint64_t bytes_at_start_ = 0;
};

}  // namespace nagle
