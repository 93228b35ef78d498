#pragma once

#include <array>
#include <atomic>
#include <cstddef>

namespace nagle {

/// Remembers which of `Count` events have happened. Threads and signal handlers may share it.
template <std::size_t Count>
class FirstTimes {
 public:
  bool is_first(std::size_t event) { return !happened_[event].exchange(true, std::memory_order_relaxed); }

 private:
  std::array<std::atomic<bool>, Count> happened_{};
};

}  // namespace nagle
