// The library's only way to wait for another thread.
#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/signals.hpp"
#include "sys/clock.hpp"

namespace nagle {

using FutexWord = std::atomic<std::uint32_t>;

/// Sleeps while `word` is `expected`, for `limit` at most. It may return early.
void futex_wait(FutexWord& word, std::uint32_t expected, Duration limit);
void futex_wake(FutexWord& word);

class Lock {
 public:
  /// For the child of a fork, where the thread that held it does not exist.
  void reset() {
    if (word_.load(std::memory_order_relaxed) != kFree) word_.store(kFree, std::memory_order_relaxed);
  }

 private:
  friend class LockGuard;
  enum : std::uint32_t { kFree, kHeld, kAwaited };
  FutexWord word_{kFree};
};

/// Holds a Lock with signals blocked, so a handler can neither meet it held by its own thread nor jump out of it.
/// Nothing inside may block, be a cancellation point or call a hook.
class LockGuard {
 public:
  explicit LockGuard(Lock& lock);
  LockGuard(const LockGuard&) = delete;
  LockGuard& operator=(const LockGuard&) = delete;
  ~LockGuard();

 private:
  SignalsBlocked blocked_;
  FutexWord& word_;
};

}  // namespace nagle
