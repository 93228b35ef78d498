#pragma once

#include <atomic>
#include <utility>

namespace nagle {

/// A value that threads may read and write at once, and that orders nothing else. It costs what a plain one does.
template <class T>
class Relaxed {
 public:
  constexpr Relaxed(T value = {}) : value_(value) {}

  [[gnu::always_inline]] operator T() const { return get(); }
  [[nodiscard, gnu::always_inline]] T get() const { return value_.load(std::memory_order_relaxed); }
  [[gnu::always_inline]] Relaxed& operator=(T value) {
    value_.store(value, std::memory_order_relaxed);
    return *this;
  }
  /// Not one step: use it for counts that steer a guess, and may miss a rival's increment.
  [[gnu::always_inline]] void add(T amount) { *this = static_cast<T>(get() + amount); }

 private:
  static_assert(std::atomic<T>::is_always_lock_free, "a signal handler may use it");
  std::atomic<T> value_;
};

}  // namespace nagle
