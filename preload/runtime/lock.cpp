#include "runtime/lock.hpp"

#include <linux/futex.h>

#include "sys/kernel.hpp"

namespace nagle {

void futex_wait(FutexWord& word, std::uint32_t expected, Duration limit) {
  const KernelSpan span{std::max(limit, Duration{})};
  kernel::call(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, &span);
}

void futex_wake(FutexWord& word) { kernel::call(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); }

LockGuard::LockGuard(Lock& lock) : word_(lock.word_) {
  std::uint32_t seen = Lock::kFree;
  if (word_.compare_exchange_strong(seen, Lock::kHeld, std::memory_order_acquire)) return;
  while (word_.exchange(Lock::kAwaited, std::memory_order_acquire) != Lock::kFree) {
    futex_wait(word_, Lock::kAwaited, std::chrono::seconds{1});
  }
}

LockGuard::~LockGuard() {
  if (word_.exchange(Lock::kFree, std::memory_order_release) == Lock::kAwaited) futex_wake(word_);
}

}  // namespace nagle
