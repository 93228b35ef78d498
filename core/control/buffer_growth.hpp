// Doubles a send buffer that autotuning has taken to its ceiling, for as long as that buffer limits the rate.
#pragma once

#include "control/decision.hpp"

namespace nagle {

class BufferGrowth {
 public:
  /// A smaller buffer is still being tuned.
  static constexpr std::uint32_t kLeastCeiling = 1 << 20;

  void advance(const Sample& sample, DecisionSink sink);
  /// Whether the buffer is fixed because of this, and not by the program.
  [[nodiscard]] bool has_grown() const { return autotuned_size_ != 0; }

 private:
  Time window_start_{};
  std::uint64_t bytes_at_start_ = 0;
  std::uint32_t size_at_start_ = 0;
  std::uint32_t autotuned_size_ = 0;
  std::uint8_t windows_left_ = 0;  ///< in which the rate must outgrow that size
  bool is_over_ = false;
};

}  // namespace nagle
